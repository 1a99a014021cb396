import pytest
from PIL import Image, ImageSequence

import tickwork


@pytest.fixture
def pond(folder):
    tickwork.run("pond.toml", out="a.trace")
    return "a.trace"


def test_a_film_shows_the_agents_where_they_were(pond, cli):
    span = "--from", 1, "--to", 8, "--every", 3
    made = cli.json("film", pond, "--out", "films/a.png", *span, "--width", 248)
    assert (made["frames"], made["last"]) == (3, 7)
    with Image.open("films/a.png") as film:
        frogs = [
            [x for x in range(10) if frame.getpixel((34 + 20 * x, 34))[:3] == (255, 185, 56)]
            for frame in ImageSequence.Iterator(film)
        ]
    assert frogs == [[1], [4], [7]]


@pytest.mark.parametrize(("config", "out"), [("colony", "a.gif"), ("village", "a.webp")])
def test_the_bundled_worlds_can_be_filmed(folder, config, out):
    tickwork.run(config, ticks=3, out="a.trace")
    made = tickwork.film("a.trace", out=out, theme="light")
    with Image.open(out) as film:
        assert (film.n_frames, film.size) == (4, (made.width, made.height))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"out": "a.mp4"}, "must end in one of"),
        ({"last": 41}, "41"),
        ({"first": 9, "last": 2}, "earlier"),
        ({"every": 0}, "every"),
        ({"theme": "sepia"}, "light or dark"),
        ({"shade": "energy"}, "no shade"),
        ({"width": 4000, "every": 1}, "past the limit"),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(pond, folder, options, complaint):
    with pytest.raises(tickwork.UsageError, match=complaint):
        tickwork.film(pond, **{"out": "a.gif"} | options)
    assert not list(folder.glob("a.[gm]*"))


def test_a_film_of_an_upgraded_trace_takes_the_ticks_that_this_code_made(pond, folder, caplog):
    model = folder / "pond.py"
    model.write_text(model.read_text().replace("+= self.rain", "+= 2 * self.rain"))
    tickwork.resume(pond, ticks=42, upgrade=True)
    tickwork.resume(pond, ticks=43, upgrade=True, set={"world.rain": 3})
    made = tickwork.film(pond, out="a.png", width=200)
    assert (made.first, made.last, made.frames) == (41, 43, 3)
    assert "Filming ticks 41 to 43" in caplog.text
    with pytest.raises(tickwork.UsageError, match=r"draws its map.*0 to 40 .* epoch 0.*--code"):
        tickwork.film(pond, out="b.png", first=39)


def test_a_file_is_never_overwritten_and_a_world_needs_a_map(pond, folder):
    (folder / "kept.gif").write_text("mine")
    with pytest.raises(tickwork.UsageError, match="exists"):
        tickwork.film(pond, out="kept.gif")
    assert (folder / "kept.gif").read_text() == "mine"
    tickwork.run("bank.toml", ticks=1, out="b.trace")
    with pytest.raises(tickwork.UsageError, match="no map"):
        tickwork.film("b.trace", out="b.gif")
