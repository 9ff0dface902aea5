"""Reloading and editing for an engine that a rig runs, whose settings are in a real file."""

from pm_engine.app.reloading import Reloader
from pm_engine.app.restarting import Restarter
from pm_engine.app.settings_control import EngineSettings


def settings_control(rig, file):
    driver = rig.controls.driver
    return EngineSettings(driver, Reloader(driver, file), Restarter(driver, file, None, None, None))
