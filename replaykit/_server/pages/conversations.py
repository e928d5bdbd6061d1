"""The conversations that scenarios are made of: captured threads, and chats."""

from fastapi import APIRouter, Request, Response

from replaykit._production.threads import count_threads, list_threads
from replaykit._server.evals import CurrentEvals
from replaykit._server.pages.paging import EVALS, PAGE_SIZE, PageNumber, Paging
from replaykit._server.rendering import render_page

router = APIRouter(prefix=EVALS)


@router.get("/threads")
def threads_page(
    request: Request,
    evals: CurrentEvals,
    failed: bool = False,
    search: str = "",
    page: PageNumber = 1,
) -> Response:
    project, agent = evals.project, evals.agent
    paging = Paging(count_threads(project, agent=agent, failed=failed, search=search), page)
    threads = list_threads(
        project, agent=agent, failed=failed, search=search, limit=PAGE_SIZE, offset=paging.start
    )
    return render_page(
        "threads.html", request, evals, threads=threads, paging=paging, failed=failed, search=search
    )


@router.get("/threads/{thread_id}")
def thread_page(request: Request, evals: CurrentEvals, thread_id: str) -> Response:
    thread, run = evals.thread(thread_id)
    return render_page("thread.html", request, evals, thread=thread, run=run)


@router.get("/chats")
def chats_page(request: Request, evals: CurrentEvals) -> Response:
    chats = [chat for chat in evals.chats.of(evals.agent) if chat.is_open or chat.run.turns]
    return render_page("chats.html", request, evals, chats=chats)


@router.get("/chats/{chat_id}")
def chat_page(request: Request, evals: CurrentEvals, chat_id: str) -> Response:
    chat = evals.chat(chat_id)
    # Before all else, so that a chat that ends meanwhile is still followed, and the page redrawn.
    is_followed = not chat.ended.is_set()
    return render_page(
        "chat.html", request, evals, chat=chat, facts=chat.data(), is_followed=is_followed
    )
