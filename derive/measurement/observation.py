"""What is observed of a model. These records are plain data, so the reference may read them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import sympy as sp


@dataclass(frozen=True)
class Stage:
    """One step from a count to the next count on the way to the data, such as `lysis = "binomial(alpha)"`."""

    name: str
    kind: str  # the name of a record in `derive.measurement.kinds`
    arguments: tuple[sp.Expr, ...]


@dataclass(frozen=True)
class Channel:
    """One observed count."""

    name: str
    counted: tuple[sp.Expr, ...]  # for each state of the model, a sum of species or 0
    stages: tuple[Stage, ...] = ()  # its own, after the shared ones

    @property
    def hidden_states(self) -> tuple[int, ...]:
        """The positions of the states in which it counts nothing."""
        return tuple(at for at, counted in enumerate(self.counted) if counted == 0)

    def counted_among(self, species: Sequence[sp.Symbol]) -> tuple[int, ...]:
        """The positions of the species that it counts in some state."""
        return tuple(at for at, count in enumerate(species) if sp.Tuple(*self.counted).has(count))


@dataclass(frozen=True)
class Observation:
    """The channels of a model."""

    channels: tuple[Channel, ...] = ()
    shared: tuple[Stage, ...] = ()  # these come first, and act on every channel
    automatic: bool = field(default=False, compare=False)  # whether they are all the species, for none was named

    @property
    def is_single(self) -> bool:
        """Whether there is one channel, so that there is such a thing as the observed count."""
        return len(self.channels) == 1

    @property
    def counted(self) -> tuple[sp.Expr, ...]:
        """What the one channel counts in each state; empty if there are several."""
        return self._only_channel.counted

    @property
    def stages(self) -> tuple[Stage, ...]:
        """All the stages of the one channel, in order."""
        return self.shared + self._only_channel.stages

    @property
    def _only_channel(self) -> Channel:
        return self.channels[0] if self.is_single else Channel("", ())

    @property
    def all_stages(self) -> tuple[Stage, ...]:
        """The shared stages, then those of each channel."""
        return (*self.shared, *(stage for channel in self.channels for stage in channel.stages))

    @property
    def arguments(self) -> sp.Tuple:
        """Those of every stage."""
        return sp.Tuple(*(argument for stage in self.all_stages for argument in stage.arguments))

    @property
    def is_direct(self) -> bool:
        """Whether the data are the true counts: there is no stage, and no state hides a count."""
        return not self.shared and not any(channel.stages or 0 in channel.counted for channel in self.channels)

    def of_all(self, species: Sequence[sp.Symbol], states: int) -> "Observation":
        """With a channel for each of these species. One that was a channel keeps its stages."""
        own = {channel.name: channel.stages for channel in self.channels}
        channels = tuple(Channel(count.name, (count,) * states, own.get(count.name, ())) for count in species)
        return Observation(channels or (Channel("", (sp.S.Zero,) * states),), self.shared, automatic=True)

    def counting(self, name: str, counted: Sequence[sp.Expr]) -> "Observation":
        """With this as its one channel."""
        return replace(self, channels=(Channel(name, tuple(counted)),))

    def over_states(self, origins: Sequence[int | None]) -> "Observation":
        """For other states. Each counts what the old state at its origin did, or with None, nothing."""
        channels = (
            replace(channel, counted=tuple(sp.S.Zero if at is None else channel.counted[at] for at in origins))
            for channel in self.channels
        )
        return replace(self, channels=tuple(channels))

    def with_hidden_states(self, added: int) -> "Observation":
        """For a model that has gained so many states at the end, in which nothing is counted."""
        channels = (replace(channel, counted=channel.counted + (sp.S.Zero,) * added) for channel in self.channels)
        return replace(self, channels=tuple(channels))

    def with_stages(self, stages: Sequence[Stage]) -> "Observation":
        """With these stages and no others."""
        channels = tuple(replace(channel, stages=()) for channel in self.channels)
        return replace(self, channels=channels, shared=tuple(stages))

    def with_arguments(self, change: Callable[[sp.Expr, Stage], sp.Expr]) -> "Observation":
        """With `change(argument, stage)` in place of each argument."""

        def changed(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
            return tuple(replace(old, arguments=tuple(change(x, old) for x in old.arguments)) for old in stages)

        channels = (replace(channel, stages=changed(channel.stages)) for channel in self.channels)
        return replace(self, channels=tuple(channels), shared=changed(self.shared))
