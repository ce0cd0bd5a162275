"""Requests that carry a form or JSON. Each comes down to a URL, a method, headers and a body."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, Unpack

from selectolax.lexbor import LexborNode
from w3lib.encoding import resolve_encoding

from crawler.http import form_controls, form_encoding
from crawler.http.form_encoding import MULTIPART, PLAIN, URLENCODED, Field, Files, FormData
from crawler.http.request import Callback, Request, RequestOptions, options_of
from crawler.http.response import Response, inherited_options


class FormRequest(Request):
    """A POST of `formdata` and `files`. With `method="GET"`, the fields are the URL's query."""

    def __init__(
        self,
        url: str,
        callback: Callback | None = None,
        *,
        formdata: FormData | None = None,
        files: Files | None = None,
        enctype: str | None = None,
        encoding: str = "utf-8",
        **options: Unpack[RequestOptions],
    ) -> None:
        super().__init__(url, callback, **options)
        if formdata is None and not files:
            return
        if enctype not in (None, URLENCODED, MULTIPART, PLAIN):
            raise ValueError(f"enctype is {URLENCODED}, {MULTIPART} or {PLAIN}, not {enctype!r}.")
        self.method = (options.get("method") or "POST").upper()
        fields = [*form_encoding.as_fields(formdata or ()), *form_encoding.as_uploads(files or {})]
        enctype = enctype or (MULTIPART if files else URLENCODED)
        in_query = self.method in ("GET", "HEAD")
        if files and (in_query or enctype != MULTIPART):
            raise ValueError(f"Files can be sent only in a POST of {MULTIPART}.")
        if in_query:
            self.url = (
                f"{re.split('[?#]', self.url)[0]}?{form_encoding.urlencoded(fields, encoding)}"
            )
        elif enctype == MULTIPART:
            self.body, boundary = form_encoding.multipart(fields, encoding)
            self.headers["Content-Type"] = f"{MULTIPART}; boundary={boundary}"
        else:
            self.headers.setdefault("Content-Type", enctype)
            if enctype == PLAIN:
                self.body = form_encoding.plain(fields, encoding)
            else:
                self.body = form_encoding.urlencoded(fields, encoding).encode()

    @classmethod
    def from_response(
        cls,
        response: Response,
        formname: str | None = None,
        formid: str | None = None,
        formnumber: int = 0,
        formdata: FormData | None = None,
        clickdata: Mapping[str, object] | None = None,
        dont_click: bool = False,
        formxpath: str | None = None,
        formcss: str | None = None,
        *,
        files: Files | None = None,
        **options: Any,
    ) -> Self:
        """Submit a form on the page, with `formdata` and `files` in place of its own values."""
        form = _find_form(response, formname, formid, formnumber, formxpath, formcss)
        controls = form_controls.controls(response.tree, form)
        button = None if dont_click else form_controls.submitter(controls, clickdata)

        def setting(name: str) -> str:
            own = form.attrs.sget(name)
            return (button.attrs.sget(f"form{name}", own) if button else own).strip()

        encoding = options.pop("encoding", None) or _encoding(form, response)
        found = form_controls.fields(controls, button, encoding.upper().replace("CP", "windows-"))
        fields = _overridden(found, form_encoding.as_pairs(formdata or ()), files or {})
        action = options.pop("url", None) or setting("action")
        enctype = setting("enctype").lower()
        defaults: dict[str, Any] = {
            "method": "POST" if setting("method").lower() == "post" else "GET",
            "enctype": enctype if enctype in (MULTIPART, PLAIN) else None,
            **inherited_options(response),
        }
        url = response.urljoin(action) if action else response.url
        return cls(url, formdata=fields, files=files, encoding=encoding, **defaults | options)

    def replace(self, **changes: Any) -> Self:
        """New `formdata` or `files` take the place of all the old fields."""
        form = {
            k: changes.pop(k) for k in ("formdata", "files", "enctype", "encoding") if k in changes
        }
        twin = super().replace(**changes)
        if form.get("formdata") is None and not form.get("files"):
            return twin
        if twin.headers.get("Content-Type", "").startswith(MULTIPART):
            form.setdefault("enctype", MULTIPART)
        if "enctype" in form:
            twin.headers.pop("Content-Type", None)
        FormRequest.__init__(twin, twin.url, method=options_of(twin).get("method", ""), **form)
        return twin


class JsonRequest(Request):
    """A POST of `data` as JSON, or without `data` a GET that asks for JSON."""

    def __init__(
        self,
        url: str,
        callback: Callback | None = None,
        *,
        data: Any = None,
        dumps_kwargs: Mapping[str, Any] | None = None,
        **options: Unpack[RequestOptions],
    ) -> None:
        if data is not None:
            if options.get("body") is not None:
                raise ValueError("JsonRequest takes data= or body=, not both.")
            # Sorted, so that equal data is known for a duplicate.
            options["body"] = json.dumps(data, **{"sort_keys": True, **(dumps_kwargs or {})})
            options["method"] = options.get("method") or "POST"
        super().__init__(url, callback, **options)
        self.headers.setdefault("Accept", "application/json, */*;q=0.1")
        if self.body:
            self.headers.setdefault("Content-Type", "application/json")

    def replace(self, **changes: Any) -> Self:
        payload: dict[str, Any] = {
            k: changes.pop(k) for k in ("data", "dumps_kwargs") if k in changes
        }
        twin = super().replace(**changes)
        if payload.get("data") is None:
            return twin
        method = options_of(twin).get("method", "")
        JsonRequest.__init__(twin, twin.url, method=method, body=changes.get("body"), **payload)
        return twin


def _find_form(
    response: Response,
    name: str | None,
    id: str | None,
    number: int,
    xpath: str | None,
    css: str | None,
) -> LexborNode:
    if xpath or css:
        matches = response.xpath(xpath) if xpath else response.css(css or "")
        node = matches[0].node if matches else None
        while node is not None and node.tag != "form":
            node = node.parent
        forms = [node] if node else []
    elif name or id:
        attribute = "name" if name else "id"
        forms = [f for f in response.tree.css("form") if f.attrs.get(attribute) == (name or id)]
    else:
        forms = response.tree.css("form")[number:]
    if not forms:
        which = (
            repr(xpath or css or name or id) if xpath or css or name or id else f"number {number}"
        )
        raise ValueError(f"There is no form {which} in {response!r}.")
    return forms[0]


def _encoding(form: LexborNode, response: Response) -> str:
    accepted = map(resolve_encoding, form.attrs.sget("accept-charset").replace(",", " ").split())
    encoding = next(filter(None, accepted), None) or response.encoding
    return "utf-8" if encoding.startswith("utf") else encoding


def _overridden(
    found: Iterable[Field], given: list[tuple[str, Any]], files: Files
) -> Iterator[tuple[str, Any]]:
    """Given values stand where the form had that name, since some servers go by order."""
    waiting: dict[str, list[tuple[str, Any]]] = {name: [] for name in files}
    for name, value in given:
        waiting.setdefault(name, []).append((name, value))
    replaced = set(waiting)
    for name, value in found:
        yield from waiting.pop(name, ()) if name in replaced else [(name, value)]
    for pairs in waiting.values():
        yield from pairs
