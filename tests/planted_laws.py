"""Seeded laws, the cases to plant them in, and noise. Laws are text, and are evaluated by Python alone."""

import itertools
import random

FUNCTIONS = {"align": lambda x, n: -(-x // n) * n, "ceil_div": lambda x, n: -(-x // n)}
POWERS = (2, 4, 8, 16, 32, 64, 128)
OTHERS = (3, 5, 6, 7, 9, 10, 11, 12, 13, 14, 18, 20, 24, 28, 36, 40, 48, 56, 60, 72, 80, 96, 100)


def value(formula, params):
    return eval(formula, dict(FUNCTIONS), dict(params))


class Laws:
    """Each method in FORMS writes a law whose divisors and limits lie within the parameters' ranges."""

    def __init__(self, rng, tops):
        self.rng, self.tops = rng, tops

    def names(self, count):
        order = self.rng.sample(list(self.tops), len(self.tops))
        return [order[index % len(order)] for index in range(count)]

    def divisor(self, top, choices=None):
        choices = choices or self.rng.choice((POWERS, POWERS, OTHERS))
        return self.rng.choice([d for d in choices if 3 * d <= top] or choices[:1])

    def coefficient(self):
        return self.rng.choice(("", "", "", "2*", "2*", "4*", "3*", "16*", "64*", f"{self.rng.randint(5, 40)}*"))

    def dressed(self, core):
        """Now and then with a coefficient, other parameters as factors, and a constant."""
        others = [name for name in self.names(len(self.tops)) if name not in core]
        factors = "".join(f"{name}*" for name in others[: self.rng.choice((0, 0, 1, 1, 2))])
        constant = self.rng.choice((0, 0, 0, 0, 1, 64, 128, 4096, self.rng.randint(2, 300)))
        return f"{self.coefficient()}{factors}({core})" + f" + {constant}" * bool(constant)

    def inner(self):
        """A parameter or a product of two, and how large it gets."""
        a, b = self.names(2)
        return (a, self.tops[a]) if self.rng.random() < 0.75 else (f"{a}*{b}", self.tops[a] * self.tops[b])

    def rounding(self, text, top, choices=None):
        divisor, width = self.divisor(top, choices), self.rng.choice((1, 1, 2, 2, 4, 3))
        aligned = f"align({width}*({text}), {divisor * (1 if width == 3 else width)})"
        return self.rng.choice((aligned, aligned, f"ceil_div({text}, {divisor})", f"(({text})//{divisor})"))

    def summand(self, name):
        other = self.rng.choice([each for each in self.tops if each != name] or [name])
        text, top = (name, self.tops[name]) if self.rng.random() < 0.85 else (f"{name}*{other}", self.tops[name])
        return self.coefficient() + f"{other}*" * (self.rng.random() < 0.35) + self.rounding(text, top)

    def product(self):
        return self.dressed("*".join(self.names(self.rng.randint(1, 3))))

    def power_of_two(self):
        return self.dressed(self.rounding(*self.inner(), POWERS))

    def other_divisor(self):
        return self.dressed(self.rounding(*self.inner(), self.rng.choice((OTHERS, OTHERS, range(3, 130)))))

    def floor(self):
        text, top = self.inner()
        return self.dressed(f"{text}//{self.divisor(top)}")

    def shifted(self):
        (a,) = self.names(1)
        return self.dressed(self.rounding(f"{a} + {self.rng.randint(1, 12)}", min(self.tops[a], 50)))

    def remainder(self):
        text, top = self.inner() if self.rng.random() < 0.8 else (" + ".join(self.names(2)), 100)
        return self.dressed(f"({text})%{self.divisor(top)}")

    def limit(self):
        text, top = self.inner()
        low, high = top // 8 + 1, top // (3 if "*" in text else 2) + 2
        limit = self.rng.choice((self.rng.randint(low, high), 1 << high.bit_length() - 1))
        if self.rng.random() < 0.25:
            text = f"align({text}, {self.divisor(limit)})"
        return self.dressed(f"{self.rng.choice(('min', 'max'))}({text}, {limit})")

    def least_of_two(self):
        a, b = sorted(self.names(2), key=self.tops.get)
        ratio = self.tops[b] // self.tops[a]
        core = f"{self.rng.choice(('min', 'max'))}({1 << ratio.bit_length() - 1 if ratio > 3 else 1}*{a}, {b})"
        return self.dressed(self.rounding(core, self.tops[a]) if self.rng.random() < 0.2 else core)

    def two_rounded_factors(self):
        return self.dressed("*".join(self.rounding(name, self.tops[name]) for name in self.names(2)))

    def nested(self):
        a, b = self.names(2)
        row = self.divisor(self.tops[b], POWERS)
        return self.dressed(f"align({a}*align({b}, {row}), {row * self.rng.choice((4, 8, 16))})")

    def rounded_sum(self):
        a, b, c = self.names(3)
        x, y = self.rng.choice(((1, 2), (2, 1), (3, 1), (2, 3), (4, 1), (1, 5)))
        sums = f"{a} + {b}", f"{a} + {b}", f"{x}*{a} + {y}*{b}", f"{a} + {b} + {c}", f"{a}*{b} + {c}"
        return self.dressed(self.rounding(self.rng.choice(sums), self.tops[a] + self.tops[b]))

    def two_terms(self):
        return " + ".join(map(self.summand, self.names(2))) + self.rng.choice(("", "", " + 64", " + 7"))

    def three_terms(self):
        def term(name):
            plain = self.coefficient() + name + self.rng.choice(("", f"*{self.names(1)[0]}"))
            return self.summand(name) if self.rng.random() < 0.55 else plain

        return " + ".join(map(term, self.names(3))) + self.rng.choice(("", "", " + 128", " + 5"))

    def mixed_terms(self):
        a, b = self.names(2)
        limit = self.rng.randint(self.tops[a] // 4, self.tops[a] // 2)
        first = self.rng.choice((f"min({a}, {limit})", f"max({a}, {limit})", f"({a}%{self.divisor(self.tops[a])})"))
        return f"{self.coefficient()}{first} + {self.rng.choice((self.summand(b), self.coefficient() + b))}"


FORMS = (
    "product", "power_of_two", "other_divisor", "floor", "shifted", "remainder", "limit", "least_of_two",
    "two_rounded_factors", "nested", "rounded_sum", "two_terms", "three_terms", "mixed_terms",
)  # fmt: skip


def scattered(rng, tops, count):
    points = {tuple(rng.randint(1, top) for top in tops.values()) for _ in range(count)}
    return [dict(zip(tops, point, strict=True)) for point in sorted(points)]


def _grid(rng, tops, choices):
    points = list(itertools.product(*map(choices, tops.values())))
    return [dict(zip(tops, point, strict=True)) for point in rng.sample(points, min(len(points), 64))]


def _some_powers(rng, top):
    powers = [1 << power for power in range(top.bit_length())]
    return rng.sample(powers, rng.randint(3, len(powers)))


DESIGNS = {
    "40 random cases": lambda rng, tops: scattered(rng, tops, 40),
    "6 to 14 random cases": lambda rng, tops: scattered(rng, tops, rng.randint(6, 14)),
    "2 to 5 values each": lambda rng, tops: _grid(rng, tops, lambda top: rng.sample(range(1, top), rng.randint(2, 5))),
    "powers of two": lambda rng, tops: _grid(rng, tops, lambda top: _some_powers(rng, top)),
}


def corpus(seed, design):
    """Cases over one to four parameters, a law of each form, and other shapes within the range of the cases."""
    rng = random.Random(f"{seed} {design}")
    tops = {name: rng.choice((32, 64, 200, 300, 512, 1024)) for name in "KNMC"[: rng.choice((1, 2, 2, 3, 3, 3, 4))]}
    points = DESIGNS[design](rng, tops)
    ranges = {name: (min(p[name] for p in points), max(p[name] for p in points)) for name in tops}
    others = [{name: rng.randint(*ends) for name, ends in ranges.items()} for _ in range(300)]
    return points, {form: getattr(Laws(rng, tops), form)() for form in FORMS}, others


def noise(rng, points):
    """Random columns, of few values and of many, bare and as multiples of 64."""
    return {
        f"noise_{unit}_{top}": [unit * rng.randint(1, top) for _ in points]
        for unit in (1, 64)
        for top in (2, 4, 16, 1000, 1 << 32)
    }
