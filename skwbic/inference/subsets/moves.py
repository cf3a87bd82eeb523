"""Where chains of subsets start, and what they propose."""

import time

import numpy as np
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from skwbic.inference.subsets.scorer import Score
from skwbic.inference.subsets.space import SubsetSpace
from skwbic.numerics.arrays import Array

LARGEST_START = 128
"""The most effects that are added at once, to find those that matter only together."""
LEAP = 12
"""The most effects that one step of a climb adds, and the sizes of step that it tries."""
DECIMALS = 6
"""Heights are compared to so many, lest rounding decide between equal ones."""
RIVAL = 12.0
"""The nats by which a peak may trail the best, and still have chains start from it."""
PARTNERS = 12
"""The likest effects with which each one may be flipped."""
PARTNER_DECAY = 0.7
"""How much less often each is tried than the one before, until the chains know better."""
LEAST_RATE = 0.05
"""The rate of an unlikely flip, beside that of a likely one; less among many effects."""
WINDOWS = (8, 12, 16, 16, 20, 24, 32, 40)
"""The sizes of the sets of effects that a jump replaces."""
FLATTENING = 0.7
"""A pattern is proposed by this power of its count, so that a mode met late soon gets its share."""
OWN_PAST = 0.01
BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1)


class Landscape:
    """A log posterior over a `space`, whose effects have a `likeness` from 0 to 1, pair by pair.

    The `deadline` ends any climb or chain.
    """

    def __init__(
        self, space: SubsetSpace, score: Score, likeness: Array, deadline: float = np.inf
    ) -> None:
        self.space, self.score, self.deadline, self.n_scored = space, score, deadline, 0
        self._distance = np.clip(1 - likeness, 0, 1)
        others = self._distance + 3 * np.eye(len(likeness)) + ~space.is_free
        n_partners = np.clip(len(others) - 1, 1, PARTNERS)
        self.partners = np.argsort(others, kind="stable")[:, :n_partners]

    def __call__(self, subsets: Array) -> Array:
        """Return the log posterior."""
        return np.add(*self.parts(subsets))

    def parts(self, subsets: Array) -> Array:
        """Return the log prior, and the score."""
        parts = np.tile(self.space.log_prior(subsets), (2, 1))
        if len(inside := np.flatnonzero(parts[0] > -np.inf)):
            parts[1, inside] = self.score(subsets[inside])
        self.n_scored += len(inside)
        return parts

    def neighbours(self, subset: Array) -> Array:
        """Return the subsets that flip one effect, or one with its likest partner.

        An effect brings its ancestors, and takes its descendants away.
        """
        flips = self._flips(subset)
        return self.space.prune(subset ^ np.vstack([flips, flips | flips[self.partners[:, 0]]]))

    def _flips(self, subset: Array) -> Array:
        flips = self.space.lineages & ~subset
        flips[subset] = self.space.lineages.T[subset] & subset
        return flips

    def climb(self, subset: Array, *, adding: bool = True) -> tuple[Array, float]:
        """Return a peak with its height. A step makes the best few of the neighbours' changes."""
        height = self(subset[None])[0].round(DECIMALS)
        while (adding or subset.any()) and time.time() < self.deadline:
            near = self.neighbours(subset) if adding else subset ^ self._flips(subset)[subset]
            best = np.argsort(-self(near).round(DECIMALS), kind="stable")[
                : LEAP if adding else None
            ]
            changes = np.logical_or.accumulate(near[best] ^ subset)
            counts = np.unique(np.geomspace(1, len(best), LEAP).astype(int))
            tried = self.space.prune(subset ^ changes[counts - 1])
            if not (values := self(tried).round(DECIMALS)).max() > height:
                break
            subset, height = tried[values.argmax()], values.max()
        return subset, height

    def scatter(self, subsets: Array, rng: np.random.Generator) -> Array:
        """Flip effects at random: none in the first of each eight subsets, and most in the last."""
        rates = np.resize(np.linspace(0, min(LEAP / subsets.shape[1], 1), 8), len(subsets))
        scattered = self.space.prune(subsets ^ (rng.random(subsets.shape) < rates[:, None]))
        return np.where(self(scattered)[:, None] > -np.inf, scattered, subsets)

    def peaks(self) -> Array:
        """Return the good peaks that are met from below and from above, the best first.

        Effects that matter only together are alike, so as many like ones as there is room for are
        added at once, and the idle ones then dropped.
        """
        found = [self.climb(self.space.forced)]
        first, n_effects = found[0][0], len(self._distance)
        order = np.zeros(1, dtype=int)
        if n_effects > 1:
            order = leaves_list(linkage(squareform(self._distance, checks=False), "average"))
        room = np.clip(self.space.room, 1, LARGEST_START)
        for block in np.array_split(order, -(-n_effects // room)):
            start = first | self.space.lineages[block].any(axis=0) & self.space.is_free
            found.append(self.climb(start, adding=False))
        subsets, heights = map(np.array, zip(*found, strict=True))
        order = np.argsort(-heights, kind="stable")[: np.sum(heights >= heights.max() - RIVAL)]
        return subsets[order[np.sort(np.unique(subsets[order], axis=0, return_index=True)[1])]]


class Window:
    """Some effects, with the patterns that they have in an archive of (steps, chains, effects).

    Each half of the chains draws on the other's. A chain that met its own past there would leave a
    rare mode too readily, so that counts only enough to free it from a negligible one.
    """

    def __init__(self, effects: Array, archive: Array) -> None:
        patterns = archive.take(effects, axis=2).reshape(-1, len(effects))
        self.effects = effects
        self._keys, first, which = np.unique(_key(patterns), return_index=True, return_inverse=True)
        self._patterns, by_half = patterns[first], which.reshape(len(archive), 2, -1)
        counts = [np.bincount(by_half[:, half].ravel(), minlength=len(first)) for half in (1, 0)]
        self._chances = np.power(counts, FLATTENING) + OWN_PAST
        self._cumulative = self._chances.cumsum(axis=1)

    def propose(self, subsets: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """Give each subset one of the patterns. From any other there is no way back."""
        present = _key(subsets.take(self.effects, axis=1))
        old = np.minimum(self._keys.searchsorted(present), len(self._keys) - 1)
        dice = rng.random((2, len(subsets) // 2)) * self._cumulative[:, -1:]
        new = np.concatenate(list(map(np.searchsorted, self._cumulative, dice)))
        half = np.arange(2).repeat(len(subsets) // 2)
        log_ratios = np.log(self._chances[half, old] / self._chances[half, new])
        proposed = subsets.copy()
        proposed[:, self.effects] = self._patterns[new]
        return proposed, np.where(self._keys[old] == present, log_ratios, -np.inf)


def _key(patterns: Array) -> Array:
    return patterns @ 2.0 ** np.arange(patterns.shape[1])


class Moves:
    """Proposals that learn from an archive of states, and from what was accepted.

    A flip changes one effect, or two that are alike: a swap of near copies, or a pair that matters
    only together. Its rate would suit independent effects of the archive's probabilities (Griffin,
    Łatuszyński and Steel, 2021), and falls if it keeps failing. A jump gives a set of effects
    that vary together a pattern from the archive, and so passes between modes.
    """

    def __init__(self, landscape: Landscape, archive: Array, rng: np.random.Generator) -> None:
        self.space, self._partners = landscape.space, landscape.partners
        n_effects = len(self._partners)
        self._tried, self._accepted = np.zeros((2, 2, 2, n_effects))
        """By whether a flip is of a pair, whether its first effect is held, and that effect."""
        self._successes = np.tile(
            PARTNER_DECAY ** np.arange(self._partners.shape[1]), (n_effects, 1)
        )
        self._families = self.space.lineages[self.space.lineages.sum(axis=1) > 1]
        self.rng = rng
        self.learn(archive[None])

    def learn(self, archive: Array) -> None:
        """Tune the proposals to earlier states, of shape (steps, chains, effects)."""
        by_chain = archive.mean(axis=0)
        chances = by_chain.mean(axis=0)
        # The effects on which the chains differ most are the slow ones.
        slowness = np.square(by_chain.var(axis=0)) + 1e-30
        seeds = self.rng.choice(len(chances), len(WINDOWS), p=slowness / slowness.sum())
        by_chain -= chances
        related = np.argsort(-np.abs(by_chain[:, seeds].T @ by_chain).round(6), kind="stable")
        self._windows = [Window(x[:n], archive) for x, n in zip(related, WINDOWS, strict=True)]

        wanted = np.array([chances, 1 - chances]) / np.maximum(chances, 1 - chances)
        least = np.array([[min(LEAST_RATE, 2 / len(chances))], [LEAST_RATE]])
        luck = np.sqrt((self._accepted + 1) / (self._tried + 4))
        self._rates = np.maximum(wanted, least) * luck * self.space.is_free
        self._totals = self._rates.sum(axis=0)
        # An effect is drawn in two steps, by its byte of a packed subset and then by its bit.
        by_bit = np.pad(self._totals, [(0, 0), (0, -len(chances) % 8)]).reshape(2, -1, 1, 8)
        self._within = np.where(BITS, by_bit[1], by_bit[0]).cumsum(axis=2)
        self._by_byte = self._within[..., -1].ravel()
        shares = self._successes / self._successes.sum(axis=1, keepdims=True)
        self._cumulative = shares.cumsum(axis=1)
        self._shares = np.zeros((len(chances), len(chances)))
        np.put_along_axis(self._shares, self._partners, shares, axis=1)

    def flip(self, subsets: Array) -> tuple[Array, Array]:
        """Return proposals, and the log of the ratio of their chances back and forth."""
        rates, totals, chains = self._rates, self._totals, np.arange(len(subsets))
        dice = self.rng.random((4, len(subsets), 1))
        packed = np.packbits(subsets, axis=1)
        cumulative = self._by_byte.take(packed + 256 * np.arange(packed.shape[1])).cumsum(axis=1)
        total, byte = cumulative[:, -1], _draw(cumulative, dice[0])
        first = 8 * byte + _draw(self._within[byte, packed[chains, byte]], dice[3])
        held = subsets[chains, first].astype(int)
        is_pair = (dice[1, :, 0] * totals[held, first] < rates[1, held, first]).astype(int)
        rank = _draw(self._cumulative[first], dice[2])
        second = np.where(is_pair, self._partners[first, rank], first)
        self._last = is_pair, held, first, rank

        ends = np.array([first, second])
        before = subsets[chains, ends].astype(int)
        proposed = subsets.copy()
        proposed[chains, ends] = 1 - before
        states = np.array([before, 1 - before])
        shares = np.where(is_pair, self._shares[ends, ends[::-1]], 1.0)
        forth, back = (rates[is_pair, states, ends] * shares).sum(axis=1)
        old, new = totals[states, ends].sum(axis=1) / (1 + (first == second))
        return proposed, np.log(back / forth * total / (total - old + new))

    def record(self, is_accepted: Array) -> None:
        """Note the fate of the last flips."""
        is_pair, held, first, rank = self._last
        np.add.at(self._tried, (is_pair, held, first), 1.0)
        np.add.at(self._accepted, (is_pair, held, first), is_accepted * 1.0)
        np.add.at(self._successes, (first, rank), is_pair * is_accepted * 0.2)

    def jump(self, subsets: Array) -> tuple[Array, Array]:
        """Return proposals as `flip` does. Some flip an interaction with its ancestors instead."""
        rng = self.rng
        if len(self._families) and rng.random() < 1 / 3:
            families = rng.choice(self._families, len(subsets))
            return subsets ^ (families & (rng.random(subsets.shape) < 0.8)), np.zeros(len(subsets))
        return self._windows[rng.integers(len(self._windows))].propose(subsets, rng)


def _draw(cumulative: Array, dice: Array) -> Array:
    return (cumulative > dice * cumulative[:, -1:]).argmax(axis=1)
