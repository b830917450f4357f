"""Synthetic transcripts: speakers differ in their phrase probabilities, and share the topics."""

from dataclasses import dataclass

import numpy as np

from pylsaspk.core.arrays import Floats

# A line concatenates one alternative from each slot. "*" is replaced by a word of the topic.
_SLOTS = (
    "|well|uh|um|oh|so|and|but|yeah|okay|now|look|right|you know|I mean|and uh|well um|actually",
    "I think|I guess|I suppose|I'd say|it seems|I feel like|I reckon|maybe|I believe|I've heard",
    "the *|that *|our *|my *|this *|their *|your *|a good *|the old *|the whole *|any *",
    "is|was|gets|can be|has been|looks|would be|tends to be|ends up|turned out|isn't|wasn't",
    "|really|pretty|kind of|sort of|quite|very|just|a bit|so|awfully|fairly|rather|a little",
    "good|bad|nice|hard|fine|great|strange|important|expensive|easy|different|interesting|neat",
    "|with the *|for the *|after the *|without a *|because of the *|around the *|like the *",
    "|you know|I guess|anyway|though|or something|and stuff|too|right|these days|at least|I think",
)
_TOPICS = (
    "garden soil tomato lawn fence hose shed compost",
    "car engine tyre garage road truck licence motor",
    "school teacher class exam lesson college essay library",
    "kitchen recipe oven dinner soup bakery spice market",
    "team match coach season stadium ticket league referee",
    "holiday beach hotel flight tent ferry island map",
)
#: Dirichlet concentration of the phrase probabilities. Lower values make speakers more distinct.
_DEFAULT_CONCENTRATION = 6.0


@dataclass(frozen=True)
class TextSpeaker:
    """A synthetic speaker with a categorical distribution over the alternatives of each slot."""

    slot_probabilities: tuple[Floats, ...]

    @classmethod
    def draw_random(
        cls, rng: np.random.Generator, concentration: float = _DEFAULT_CONCENTRATION
    ) -> TextSpeaker:
        """Draw a speaker from a symmetric Dirichlet prior with this `concentration`."""
        sizes = (len(slot.split("|")) for slot in _SLOTS)
        return cls(tuple(rng.dirichlet([concentration] * size) for size in sizes))

    def generate_text(self, rng: np.random.Generator, lines: int = 40) -> str:
        """Return one side of a conversation on a random topic, with one utterance per line."""
        topic = _TOPICS[rng.integers(len(_TOPICS))].split()
        columns = [
            [choice.replace("*", topic[rng.integers(len(topic))]) for choice in choices]
            for slot, probabilities in zip(_SLOTS, self.slot_probabilities, strict=True)
            for choices in [rng.choice(slot.split("|"), lines, p=probabilities)]
        ]
        return "".join(" ".join(filter(None, line)) + ".\n" for line in zip(*columns, strict=True))
