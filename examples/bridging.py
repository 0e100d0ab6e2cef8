"""A ranking of your own: show each agent views a little way off, from its lesser-known ties."""

import swaylab


class Bridging:
    def score(self, candidates: swaylab.Candidates):
        return -abs(candidates.distance - 0.15) - 0.001 * candidates.audience


if __name__ == "__main__":
    keys = {"sweep": {"feed.ranking": ["similar", "bridging"]}, "seeds": 5, "rounds": 30}
    study = swaylab.Study("echo-chambers").set(keys | {"feed.size": 2})
    print(swaylab.run(study, "results/bridging", rankings={"bridging": Bridging()}))
