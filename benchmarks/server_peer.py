"""CTranslate2 behind FastAPI and uvicorn, for comparison: server_peer.py FOLDER WORKERS THREADS_EACH BATCH.

It batches across clients, which CTranslate2 does not do by itself: a free worker takes the oldest request and those
nearest to it in length. Its output limit follows the source, as Kokanee's does.
"""

import asyncio
import sys
import threading
from concurrent.futures import Future

import ctranslate2
import sentencepiece
import uvicorn
from fastapi import FastAPI, Request, Response
from huggingface_hub import hf_hub_download
from pydantic_core import from_json, to_json
from server_load import MODEL

from kokanee.server.listening import listen


def main(folder, workers, threads_each, batch):
    translator = ctranslate2.Translator(folder, inter_threads=workers, intra_threads=threads_each, compute_type="int8")
    pieces = sentencepiece.SentencePieceProcessor(hf_hub_download(MODEL, "spiece.model"))
    waiting, changed, app = [], threading.Condition(), FastAPI()

    def work():
        while True:
            with changed:
                changed.wait_for(lambda: waiting)
                taken = sorted(waiting, key=lambda job: abs(len(job[0]) - len(waiting[0][0])))[:batch]
                waiting[:] = [job for job in waiting if job not in taken]
            sources, futures = zip(*taken, strict=True)
            limit = int(20 + 2.5 * max(map(len, sources)))
            results = translator.translate_batch(list(sources), beam_size=4, max_decoding_length=limit)
            for future, result in zip(futures, results, strict=True):
                future.set_result(result.hypotheses[0])

    @app.post("/v1/translate")
    async def translate(request: Request):
        text, future = from_json(await request.body())["input"], Future()
        with changed:
            waiting.append(([*pieces.encode(f"translate English to German: {text}", out_type=str), "</s>"], future))
            changed.notify()
        return Response(to_json({"results": [{"text": pieces.decode(await asyncio.wrap_future(future))}]}))

    for _ in range(workers):
        threading.Thread(target=work, daemon=True).start()
    listener = listen("127.0.0.1", 0)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", file=sys.stderr, flush=True)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
