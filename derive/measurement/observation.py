"""What is observed of a model. These records are plain data, so the reference may read them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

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


@dataclass(frozen=True)
class Observation:
    """The channels of a model. It has none if it has several species and does not say which is observed."""

    channels: tuple[Channel, ...] = ()
    shared: tuple[Stage, ...] = ()  # these come first, and act on every channel

    @property
    def counted(self) -> tuple[sp.Expr, ...]:
        """What the one channel counts in each state; empty if there is no channel."""
        return self._only_channel.counted

    @property
    def stages(self) -> tuple[Stage, ...]:
        """All the stages of the one channel, in order."""
        return self.shared + self._only_channel.stages

    @property
    def _only_channel(self) -> Channel:
        (channel,) = self.channels or (Channel("", ()),)
        return channel

    @property
    def arguments(self) -> sp.Tuple:
        """Those of every stage."""
        stages = (*self.shared, *(stage for channel in self.channels for stage in channel.stages))
        return sp.Tuple(*(argument for stage in stages for argument in stage.arguments))

    @property
    def is_direct(self) -> bool:
        """Whether the data are the true counts: there is no stage, and no state hides a count."""
        return not self.shared and not any(channel.stages or 0 in channel.counted for channel in self.channels)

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
        return Observation(tuple(replace(channel, stages=()) for channel in self.channels), tuple(stages))

    def with_arguments(self, change: Callable[[sp.Expr, Stage], sp.Expr]) -> "Observation":
        """With `change(argument, stage)` in place of each argument."""

        def changed(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
            return tuple(replace(old, arguments=tuple(change(x, old) for x in old.arguments)) for old in stages)

        channels = (replace(channel, stages=changed(channel.stages)) for channel in self.channels)
        return Observation(tuple(channels), changed(self.shared))
