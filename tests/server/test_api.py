import asyncio
import concurrent.futures
import http.client
import re
import threading

import huggingface_hub
import pytest
import requests
from starlette.exceptions import HTTPException

from rcqa_jax import Index
from rcqa_jax.server.app import Queue
from rcqa_jax.server.guard import MAX_JSON_BYTES
from tests.documents import samples
from tests.inference.test_builtin import HARBOUR, ORCHARD

WALL = {"question": "Who built the harbour wall?"}


def test_it_answers_from_its_index_with_the_source(url):
    assert requests.get(f"{url}/health").json() == {"status": "ok", "has_documents": True}
    reply = requests.post(f"{url}/ask", json={**WALL, "top_k": 2}).json()
    best, passage = reply["answers"][0], reply["passages"][0]
    assert (best["text"], best["file"], best["page"], len(reply["answers"])) == ("Martin Hale", "skarn.pdf", 2, 2)
    assert (passage["headings"], passage["marked"][0], "line" in best) == (["Skarn", "The wall"], best, False)
    assert [each["page"] for each in requests.get(f"{url}/source/{passage['source']}").json()] == [1, 2, 3]


def test_an_abstention_has_no_answers_and_still_has_passages(url):
    reply = requests.post(f"{url}/ask", json={**WALL, "context": HARBOUR, "threshold": 0}).json()
    guess = reply["passages"][0]["marked"][0]
    assert (reply["answers"], guess["text"], guess["is_guess"]) == ([], "Martin Hale", True)


def test_it_sees_an_update_of_its_index(url, index_file):
    with Index(index_file) as index:
        index.add("new", "The lighthouse keeper is Olga Rask.")
    assert (
        requests.post(f"{url}/ask", json={"question": "Who is the lighthouse keeper?"}).json()["answers"][0]["file"]
        == "new"
    )


def test_an_uploaded_file_is_asked_apart_from_the_index(url):
    document = requests.post(f"{url}/documents?name=/etc/passwd", data=samples.word()).json()
    reply = requests.post(f"{url}/ask", json={**WALL, **document}).json()
    assert reply["answers"][0]["text"] == "Martin Hale"
    assert {each["file"] for each in reply["passages"]} == {"/etc/passwd"}
    refused = requests.post(f"{url}/documents?name=a.pdf", data=samples.pdf(password="x"))
    assert (refused.status_code, refused.json()["error"][:16]) == (422, "a.pdf: encrypted")


def test_hugging_faces_client_is_answered(locked_url):
    ask = huggingface_hub.InferenceClient(locked_url, token="sesame").question_answering
    best = ask(WALL["question"], HARBOUR)
    assert HARBOUR[best.start : best.end] == best.answer == "Martin Hale"
    assert len(ask(WALL["question"], HARBOUR, top_k=3, max_answer_len=2, doc_stride=64, align_to_words=True)) == 3
    assert (
        ask(WALL["question"], ORCHARD).answer
        != ask(WALL["question"], ORCHARD, handle_impossible_answer=True).answer
        == ""
    )


def test_many_clients_get_their_own_answers(url):
    def asked(year):
        body = {"question": "When was the wall built?", "context": f"The wall was built in {year}."}
        return requests.post(f"{url}/ask", json=body).json()["answers"][0]["text"]

    with concurrent.futures.ThreadPoolExecutor(8) as clients:
        assert list(clients.map(asked, range(1900, 1940))) == list(map(str, range(1900, 1940)))


@pytest.mark.parametrize(
    ("request_", "status", "message"),
    [
        ({"json": {**WALL, "file": "/etc/passwd"}}, 422, "file: Extra"),
        ({"json": {**WALL, "document": "../docs.rcqa"}}, 404, "send this one again"),
        ({"json": {**WALL, "top_k": 10**6}}, 422, "top_k"),
        ({"json": {"question": " "}}, 422, "empty"),
        ({"json": {"question": "why " * 300}}, 422, "over the limit"),
        ({"data": "{", "headers": {"Content-Type": "application/json"}}, 422, "JSON"),
        ({"data": iter([b" " * (MAX_JSON_BYTES + 1)])}, 413, "over the limit"),
        ({"json": WALL, "headers": {"Host": "rebound.example"}}, 400, "Host"),
        ({"json": WALL, "headers": {"Origin": "http://other.example"}}, 403, "other sites"),
    ],
)
def test_bad_requests_get_a_message(url, request_, status, message):
    reply = requests.post(f"{url}/ask", **request_)
    assert (reply.status_code, message in reply.json()["error"]) == (status, True), reply.text


def test_a_large_body_is_refused_before_it_is_sent(url):
    connection = http.client.HTTPConnection(url.removeprefix("http://"), timeout=20)
    connection.request("POST", "/documents", headers={"Content-Length": str(10**9)})
    assert connection.getresponse().status == 413
    connection.close()


def test_a_token_guards_all_but_the_page_and_health(locked_url):
    for method, path in (("POST", "/"), ("POST", "/ask"), ("POST", "/documents"), ("GET", "/source/1")):
        for headers in ({}, {"Authorization": "Bearer sésame"}):
            assert requests.request(method, locked_url + path, headers=headers).status_code == 401
    assert {requests.get(locked_url + path).status_code for path in ("/", "/health", "/static/page.js")} == {200}
    headers = {"Authorization": "Bearer sesame", "Host": "reader.example"}
    assert "no documents" in requests.post(f"{locked_url}/ask", json=WALL, headers=headers).json()["error"]


def test_it_does_not_start_in_the_open_or_on_a_taken_port(rcqa, url, monkeypatch):
    monkeypatch.delenv("RCQA_TOKEN", raising=False)
    assert "--token" in rcqa("serve", "--host=0.0.0.0").err
    assert "cannot listen" in rcqa("serve", "--port", url.rpartition(":")[2]).err


def test_the_openapi_page_needs_no_network(url):
    links = re.findall(r'(?:src|href)="(.+?)"', requests.get(f"{url}/docs").text)
    assert links and all(link.startswith("/") and requests.get(url + link).ok for link in links)
    assert {"/", "/ask", "/health"} <= set(requests.get(f"{url}/openapi.json").json()["paths"])


def test_a_full_queue_refuses_at_once_and_recovers():
    async def overfill():
        queue, release = Queue(workers=1, limit=2), threading.Event()
        waiting = [asyncio.create_task(queue(release.wait)) for _ in range(2)]
        await asyncio.sleep(0)
        with pytest.raises(HTTPException, match="503"):
            await queue(int)
        release.set()
        return [reply.body for reply in (*await asyncio.gather(*waiting), await queue(int))]

    with concurrent.futures.ThreadPoolExecutor(1) as thread:  # A browser's test may hold this thread's event loop.
        assert thread.submit(asyncio.run, overfill()).result() == [b"true", b"true", b"0"]
