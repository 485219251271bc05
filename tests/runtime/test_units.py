import pytest

from ebbline import EbblineError
from ebbline.units import parse_duration, parse_rate, parse_size


@pytest.mark.parametrize(
    ("parse", "text", "value"),
    [
        (parse_size, "7.1 MB", 7.1e6),
        (parse_size, "512 KiB", 524_288),
        (parse_size, "2KB", 2000),
        (parse_size, "200 Mbit", 25e6),
        (parse_rate, "500 kB/s", 4e6),
        (parse_rate, "32 Mbit/s", 32e6),
        (parse_rate, "32 Mbps", 32e6),
        (parse_rate, "2 MBps", 16e6),
        (parse_rate, "450 MB/h", 1e6),
        (parse_duration, "30min", 1800),
        (parse_duration, "1.5 h", 5400),
    ],
)
def test_a_quantity_is_read(parse, text, value):
    assert parse(text) == pytest.approx(value)


@pytest.mark.parametrize("parse", [parse_size, parse_rate, parse_duration])
@pytest.mark.parametrize("text", [30, "30", "-1 s", "1e999 MB", "3 parsecs", None])
def test_anything_else_is_refused(parse, text):
    with pytest.raises(EbblineError, match="with its unit"):
        parse(text)
