from pm_engine.cli import app

app(prog_name="pm-engine")
