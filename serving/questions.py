"""What a lookup process asks a worker or the trainer, and how it is answered."""

from typing import Any

import msgspec
from msgspec import Struct

from recsys.records.lists import ListQuery
from serving.stores.store import Store


class List(Struct, tag=True):
    query: ListQuery


class Profile(Struct, tag=True):
    user: str


class Verify(Struct, tag=True):
    pass


class Export(Struct, tag=True):
    pass


class Page(Struct):
    """An answer to Export. The last is followed by null."""

    part: str
    lines: str
    more: str  # the mailbox that has the next


class Rejects(Struct, tag=True):
    after: int | None  # a page of them, or else their summary


class Experiments(Struct, tag=True):
    pass


class Latest(Struct, tag=True):
    n: int


class Items(Struct, tag=True):
    pass


class Ping(Struct, tag=True):
    pass


class Train(Struct, tag=True):
    pass


class Models(Struct, tag=True):
    pass


class Rollback(Struct, tag=True):
    to: str | None


Subject = (
    List
    | Profile
    | Verify
    | Export
    | Rejects
    | Experiments
    | Latest
    | Items
    | Ping
    | Train
    | Models
    | Rollback
)


class Question(Struct):
    id: int
    reply_to: str
    deadline: int
    position: int  # the answer must reflect the journal up to here
    subject: Subject


class Reply(Struct):
    id: int
    answer: bytes  # JSON
    error: str | None = None


def next_question(store: Store, mailbox: str, timeout: float) -> Question | None:
    message = store.collect(mailbox, timeout)
    return None if message is None else msgspec.msgpack.decode(message, type=Question)


def send_reply(store: Store, question: Question, answer: Any = None, error: str | None = None) -> None:
    store.post(
        question.reply_to, msgspec.msgpack.encode(Reply(question.id, msgspec.json.encode(answer), error))
    )
