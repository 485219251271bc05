import pytest

from ebbline.terminal import plain, table


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("kamera-süd", "kamera-süd"),
        (17, "17"),
        ("a\x1b[2J\nb\x9b", r"a\x1b[2J\nb\x9b"),
        ("gpj.\u202eexe", r"gpj.\u202eexe"),
        ("a" * 100 + "-0017.mp4", "a" * 19 + "…" + "a" * 11 + "-0017.mp4"),
    ],
)
def test_a_name_stays_text(name, text):
    assert plain(name) == text


def test_figures_align_to_the_right():
    lines = table(["NAME", "LEFT"], [["a", "7 B"], ["longer", "120 MB"]], right=["LEFT"])
    assert list(lines) == ["NAME      LEFT", "a          7 B", "longer  120 MB"]
