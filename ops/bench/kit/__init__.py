"""What the benchmarks share: generated traffic, a stand-in venue that serves it, and ways to run and watch a process.

The stand-in is not the simulator. It matches nothing and enforces no limit, so that it is never what gets measured.
"""
