"""MONAI Label's endpoints, closed to web pages.

Its own FastAPI app lets every origin read the scans, serves pages that load scripts from the internet, and has
endpoints that overwrite and delete weights. This one has only what a viewer needs.
"""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse
from monailabel.endpoints import activelearning, batch_infer, datastore, infer, info, scoring, session, train
from monailabel.interfaces.exception import MONAILabelException
from monailabel.interfaces.utils.app import app_instance

from lungseg_monai.errors import InputError


def make_api(host: str) -> FastAPI:
    api = FastAPI(
        openapi_url=None, telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False}
    )
    for endpoints in (info, infer, batch_infer, activelearning, scoring, datastore, session):
        api.include_router(endpoints.router, dependencies=[Depends(_check_params)])
    api.include_router(train.router, dependencies=[Depends(_check_training)])
    api.get("/")(
        lambda: {"message": "This is a MONAI Label server. Give its address to 3D Slicer's MONAI Label module."}
    )
    api.middleware("http")(_refuse_web_pages)
    # A page's own host name can be made to resolve to this machine, and the browser then takes the two for one site.
    api.add_middleware(TrustedHostMiddleware, allowed_hosts=[host, "localhost"])
    for kind in (InputError, MONAILabelException, json.JSONDecodeError):
        api.add_exception_handler(kind, _bad_request)
    return api


async def _refuse_web_pages(request: Request, proceed: Callable[[Request], Awaitable[Response]]) -> Response:
    """Without CORS headers a page cannot read an answer, but it could still send a form that starts training."""
    if "origin" in request.headers or request.headers.get("sec-fetch-site", "none") != "none":
        return JSONResponse({"detail": "Web pages may not call this server."}, status_code=403)
    return await proceed(request)


async def _check_params(request: Request) -> None:
    params = (await request.form()).get("params")
    if params and not (isinstance(params, str) and isinstance(json.loads(params), dict)):
        raise InputError('params: is not a JSON object; send one, such as {"label_info": [...]}.')


async def _check_training(request: Request) -> None:
    app = app_instance()
    if "model" in request.path_params and hasattr(app, "check_training"):
        body = await request.json() if await request.body() else None
        app.check_training(request.path_params["model"], body if isinstance(body, dict) else {})


def _bad_request(request: Request, error: Any) -> Response:
    detail = f"The request is not valid JSON: {error}" if isinstance(error, json.JSONDecodeError) else None
    return JSONResponse({"detail": detail or getattr(error, "msg", str(error))}, status_code=400)
