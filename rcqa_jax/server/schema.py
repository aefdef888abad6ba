"""The requests and the replies of the JSON API, from which its OpenAPI page is made."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from rcqa_jax.inference.asking import MAX_QUESTION_CHARACTERS

MAX_ANSWERS = 50


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Ask(Request):
    question: str = Field(min_length=1, max_length=MAX_QUESTION_CHARACTERS)
    context: str | None = Field(default=None, description="A text to read in place of the server's documents.")
    document: str | None = Field(default=None, description="What POST /documents gave, to read in place of them.")
    top_k: int = Field(default=1, ge=1, le=MAX_ANSWERS)
    threshold: float | None = Field(
        default=None, ge=0, le=1, description="Abstain where no_answer_probability is above this."
    )
    rule: Literal["everyday", "strict"] | None = None


class Answer(BaseModel):
    text: str
    start: int = Field(description="In Unicode code points, in the context or in the file.")
    end: int
    score: float
    no_answer_probability: float
    file: str | None = None
    line: int | None = None
    page: int | None = None
    passage: str
    highlight: tuple[int, int] = Field(description="The answer's range in the passage.")
    is_guess: bool = False


class Passage(BaseModel):
    text: str
    headings: list[str] = []
    body: int = Field(default=0, description="Where the text starts, after its nearest heading.")
    file: str | None = None
    line: int | None = None
    page: int | None = None
    source: str | None = Field(default=None, description="GET /source/{source} gives the passages around it.")
    marked: list[Answer] = Field(default=[], description="The answers in it or, if the reader abstained, its guesses.")


class Reply(BaseModel):
    answers: list[Answer] = Field(description="Best first. There are none if the reader abstains.")
    passages: list[Passage] = Field(description="The likeliest first, whether or not it abstains.")
    no_answer_probability: float


class Uploaded(BaseModel):
    document: str


class Health(BaseModel):
    status: Literal["ok"] = "ok"
    has_documents: bool


class PipelineInputs(Request):
    question: str = Field(min_length=1, max_length=MAX_QUESTION_CHARACTERS)
    context: str


class PipelineParameters(Request):
    top_k: int | None = Field(default=None, ge=1, le=MAX_ANSWERS)
    doc_stride: int | None = Field(default=None, ge=0)
    max_seq_len: int | None = Field(default=None, ge=1, le=1024)
    max_answer_len: int | None = Field(default=None, ge=1)
    max_question_len: int | None = Field(default=None, ge=1)
    handle_impossible_answer: bool | None = None
    align_to_words: bool | None = None


class PipelineRequest(Request):
    inputs: PipelineInputs
    parameters: PipelineParameters | None = None
    options: dict[str, Any] | None = Field(default=None, description="Ignored.")
