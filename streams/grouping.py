"""One question's candidates, the group that it joins, and the answer that it may be given.

A group is headed by its canonical question, and every member is a duplicate of that one itself,
or by an expert's word of a member that is. So a row of small differences never leads from one
question to an unlike one.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from schemas.results import Candidate, Match, Verdict
from store.questions import Asked

_STRENGTH: dict[Verdict, int] = {"duplicate": 2, "similar": 1, "new": 0}


def best_first(candidates: Iterable[Candidate]) -> list[Candidate]:
    return sorted(candidates, key=lambda each: (-_STRENGTH[each.verdict], -each.probability))


@dataclass
class Case:
    question: Asked
    candidates: dict[str, Candidate] = field(default_factory=dict)

    def ranked(self) -> list[Candidate]:
        return best_first(self.candidates.values())

    def duplicates(self) -> list[str]:
        return [each.question_id for each in self.ranked() if each.verdict == "duplicate"]

    def confirmed(self) -> list[str]:
        return [key for key in self.duplicates() if self.candidates[key].evidence.basis == "expert"]

    def join(self, heads: Mapping[str, str], sponsors: Sequence[str]) -> str:
        """Its canonical question. `heads` has each candidate's, and the duplicates' are candidates.

        Through `sponsors` it may join a group whose head the model does not take for a duplicate.
        Any other duplicate whose group it cannot join is left to an expert.
        """
        rejected = {
            key
            for key, each in self.candidates.items()
            if each.evidence.basis == "expert" and each.verdict != "duplicate"
        }
        duplicates, barred = self.duplicates(), {heads[key] for key in rejected}
        vouched = [heads[key] for key in sponsors if heads[key] not in rejected]
        judged = [
            heads[key]
            for key in duplicates
            if heads[key] in duplicates and heads[key] not in barred
        ]
        joinable = [*vouched, *judged]
        for key in duplicates:
            if self.candidates[key].evidence.basis == "model" and heads[key] not in joinable:
                self._overrule(key, "similar")
        for key in set(vouched) - set(duplicates):
            self._overrule(key, "duplicate")
        return joinable[0] if joinable else self.question.id

    def _overrule(self, key: str, verdict: Verdict) -> None:
        old = self.candidates[key]
        evidence = replace(old.evidence, basis="group")
        self.candidates[key] = replace(old, verdict=verdict, evidence=evidence)

    def match(self, canonical_id: str, answer: tuple[str, str] | None, version: str) -> Match:
        candidates = self.ranked()
        return Match(
            question_id=self.question.id,
            text=self.question.text,
            verdict=candidates[0].verdict if candidates else "new",
            canonical_id=canonical_id,
            answer=answer and answer[1],
            answer_question_id=answer and answer[0],
            candidates=candidates,
            model_version=version,
        )
