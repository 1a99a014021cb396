"""The README's model, which is nearly all overhead, beside the same model in Mesa."""

import mesa
from timing import EXAMPLES, print_table, race, traced

APPETITE = 4


class Goat(mesa.Agent):
    def __init__(self, model):
        super().__init__(model)
        self.appetite, self.eaten = APPETITE, 0

    def step(self):
        if self.model.grass > 0:
            amount = 1 + self.random.randrange(self.appetite)
            if amount <= self.model.grass:
                self.model.grass -= amount
                self.eaten += amount


class Pasture(mesa.Model):
    def __init__(self, goats, regrowth):
        super().__init__(rng=314)
        self.grass, self.regrowth = 100, regrowth
        Goat.create_agents(self, goats)
        fields = {"appetite": "appetite", "eaten": "eaten"}
        self.datacollector = mesa.DataCollector({"grass": "grass"}, fields)

    def step(self):
        self.grass += self.regrowth
        self.agents.shuffle_do("step")
        self.datacollector.collect(self)


def in_mesa(goats, regrowth, ticks):
    model = Pasture(goats, regrowth)
    for _ in range(ticks):
        model.step()


def row(goats, regrowth, ticks):
    sizes = {"agents.0.count": goats, "world.regrowth": regrowth}
    seconds = race(
        {
            "mesa": lambda: in_mesa(goats, regrowth, ticks),
            "actors": lambda: traced(EXAMPLES / "commons/commons.toml", ticks, **sizes),
            "cohort": lambda: traced(EXAMPLES / "commons/herd.toml", ticks, **sizes),
        }
    )
    us = {name: spent / goats / ticks * 1e6 for name, spent in seconds.items()}
    return (
        f"{goats:,}",
        f"{regrowth:,}",
        f"{us['mesa']:.2f}",
        f"{us['actors']:.2f} ({us['actors'] / us['mesa']:.2f} times Mesa's time)",
        f"{us['cohort']:.3f} ({us['mesa'] / us['cohort']:.1f} times as fast)",
    )


if __name__ == "__main__":
    traced(EXAMPLES / "commons/herd.toml", 2, **{"agents.0.count": 100_000})  # load the kernels
    cases = [(10_000, 15_000, 200), (10_000, 30, 200), (100, 150, 3000)]
    header = [
        "goats",
        "regrowth",
        f"Mesa {mesa.__version__}, µs per agent-step",
        "async agents",
        "cohort",
    ]
    print_table(header, (row(*case) for case in cases))
