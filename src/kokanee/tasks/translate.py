from dataclasses import replace
from kokanee.tasks.generate import generate
DEFAULTS = {"beam": 4, "prune": 1.5, "max_length": 20, "max_length_ratio": 2.5}
class Translator:
    def __init__(self, planner): self.planner = planner
    def route(self, options):
        languages = self.planner.checkpoint.languages
        s, t = languages.choose(options.source, options.target)
        return languages.frame(s, t)
    def translate(self, request, options):
        return (yield from generate(self.planner, self.planner.source(request.text, self.route(options), request.id), options))
def defaults(g): return DEFAULTS
