from tests.soak.maker_day import MakerDay


def test_in_the_demos_first_minutes_the_maker_turns_its_capital_over_and_agrees_with_the_venue(tmp_path):
    totals = MakerDay(minutes=3).run(tmp_path)
    assert totals["merged"] + totals["sold"] > totals["most at stake"]
    assert 1 <= totals["relayer submits"] <= totals["merges"] <= 10
    assert totals["mean quotes resting"] >= 12
    assert [name for name in totals if name.startswith("alerts")] == []
