from harness.docs import run_page


def test_the_models_page(wherry, tmp_path):
    shown = run_page("models.md", wherry, tmp_path)
    assert "[batch, seq, 4]" in shown
    assert "[2, 4]" in shown
