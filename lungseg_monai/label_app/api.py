"""MONAI Label's endpoints, closed to web pages.

Its own FastAPI app lets every origin read the scans, serves pages that load scripts from the internet, and has
endpoints that overwrite and delete weights. This one has only what a viewer needs.
"""

import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import FileResponse, JSONResponse
from monailabel.endpoints import activelearning, batch_infer, datastore, infer, info, scoring, session, train
from monailabel.interfaces.exception import MONAILabelException
from monailabel.interfaces.utils.app import app_instance
from starlette.datastructures import UploadFile

from lungseg_monai.core.errors import InputError
from lungseg_monai.label_app.paths import check_options, check_tag, check_upload, is_path
from lungseg_monai.label_app.studies import Studies


def make_api(host: str) -> FastAPI:
    api = FastAPI(
        openapi_url=None, telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False}
    )
    if _is_our_app():
        api.get("/datastore/image")(_download_scan)
    checks: dict[Any, list[Callable]] = {
        info: [],
        infer: [_check_form, _check_session, _check_inference],
        batch_infer: [_check_body],
        activelearning: [_check_body],
        scoring: [_check_body],
        datastore: [_check_form, _check_names],
        session: [_check_form, _check_session],
        train: [_check_body, _check_training],
    }
    for endpoints, own in checks.items():
        api.include_router(endpoints.router, dependencies=[Depends(check) for check in own])
    api.get("/")(
        lambda: {"message": "This is a MONAI Label server. Give its address to 3D Slicer's MONAI Label module."}
    )
    api.middleware("http")(_refuse_web_pages)
    # A page's own host name can be made to resolve to this machine, and the browser then takes the two for one site.
    api.add_middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost"])
    for kind in (InputError, MONAILabelException, json.JSONDecodeError):
        api.add_exception_handler(kind, _bad_request)
    return api


def _is_our_app() -> bool:
    return isinstance(app_instance().datastore(), Studies)


async def _download_scan(image: str) -> FileResponse:
    """In place of MONAI Label's endpoint, which cannot send a DICOM folder."""
    file = app_instance().datastore().viewable(image)
    return FileResponse(file, filename=file.name)


async def _refuse_web_pages(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    """Without CORS headers a page cannot read an answer, but it could still send a form that starts training."""
    if "origin" in request.headers or request.headers.get("sec-fetch-site", "none") != "none":
        return JSONResponse({"detail": "Web pages may not call this server."}, status_code=403)
    return await proceed(request)


async def _params(request: Request) -> dict[str, Any]:
    text = (await request.form()).get("params") or "{}"
    if not (isinstance(text, str) and isinstance(params := json.loads(text), dict)):
        raise InputError('params: is not a JSON object; send one, such as {"label_info": [...]}.')
    return params


async def _body(request: Request) -> dict[str, Any]:
    body = await request.json() if await request.body() else None
    return body if isinstance(body, dict) else {}


async def _check_form(request: Request) -> None:
    await _params(request)
    for _, item in (await request.form()).multi_items():
        if isinstance(item, UploadFile):
            check_upload(item.filename or "", item.file)


async def _check_body(request: Request) -> None:
    check_options(await _body(request))


async def _check_session(request: Request) -> None:
    """A session's ID is the name of its folder, and an archive that is unpacked chooses where its files go."""
    for given in (request.path_params, request.query_params):
        if not re.fullmatch(r"[0-9a-f-]*", given.get("session_id", "")):
            raise InputError("session_id: is no session's ID; give the one that `PUT /session/` answered with.")
    if request.query_params.get("uncompress", "false").lower() not in ("false", "0"):
        raise InputError("uncompress: the server unpacks nothing; leave it out, as a zip is read as it is.")


async def _check_inference(request: Request) -> None:
    app, params = app_instance(), await _params(request)
    check_options(params)
    image, session_id = (request.query_params.get(key, "") for key in ("image", "session_id"))
    if is_path(image):
        raise InputError(f"{image}: is a path; name a scan of the studies folder, or upload the file.")
    if not session_id:
        return
    if not (opened := app.sessions().get_session(session_id)):  # MONAI Label would go on with a scan of that name.
        raise InputError(f"{image or session_id}: its session has ended; send the volume again.")
    if _is_our_app() and "client_id" in params:
        app.note_session(image, opened, params["client_id"])


async def _check_names(request: Request) -> None:
    """A tag becomes a folder's name and, in the stock app, an upload's name becomes its file's."""
    if tag := request.query_params.get("tag"):
        check_tag(tag)
    if request.method == "PUT" and not _is_our_app():
        check_options(request.query_params.get("image"), "image")


async def _check_training(request: Request) -> None:
    if "model" in request.path_params and _is_our_app():
        app_instance().check_training(request.path_params["model"], await _body(request))


def _bad_request(request: Request, error: Any) -> Response:
    detail = f"The request is not valid JSON: {error}" if isinstance(error, json.JSONDecodeError) else None
    return JSONResponse({"detail": detail or getattr(error, "msg", str(error))}, status_code=400)
