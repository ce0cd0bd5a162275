import email
import email.policy

import pytest

from crawler import FormRequest, JsonRequest, Request, Response

URL = "http://a.test/page?old=1"


def submit(html, charset="utf-8", request=None, **options):
    headers = {"Content-Type": f"text/html; charset={charset}"}
    response = Response(URL, headers=headers, body=html.encode(charset), request=request)
    return FormRequest.from_response(response, **options)


def parts(request):
    head = f"Content-Type: {request.headers['content-type']}\r\n\r\n".encode()
    message = email.message_from_bytes(head + request.body, policy=email.policy.HTTP)
    return [
        (
            part["content-disposition"].params["name"],
            part.get_filename(),
            part.get_payload(decode=True),
        )
        for part in message.iter_parts()
    ]


def test_formdata():
    request = FormRequest(URL, formdata={"a": ["1", 2], "b": None, "c d": "é&\n"})
    assert (request.method, request.body) == ("POST", b"a=1&a=2&c+d=%C3%A9%26%0D%0A")
    assert request.headers["content-type"] == "application/x-www-form-urlencoded"
    assert vars(request).keys() == {"url", "method", "headers", "body"}
    assert FormRequest(URL, method="get", formdata=[("a", 1)]).url == "http://a.test/page?a=1"


@pytest.mark.parametrize(
    "controls, sent",
    [
        ("<input name=a><input value=1><input name=b disabled>", "a="),
        ("<input type=checkbox name=a checked><input type=checkbox name=b>", "a=on"),
        (
            "<input type=radio name=a value=1 checked><input type=RADIO name=a value=2 checked>",
            "a=2",
        ),
        (
            "<select name=a><option disabled>1<option> x  y </select><select name=b></select>",
            "a=x+y",
        ),
        (
            "<select name=a multiple><option selected>1<option>2<option selected value>3</select>",
            "a=1&a=",
        ),
        ("<select name=a size=2><option>1</select>", ""),
        ("<textarea name=a>\n1\n2</textarea>", "a=1%0D%0A2"),
        ("<fieldset disabled><legend><input name=a></legend><input name=b></fieldset>", "a="),
        (
            "<button type=button name=a></button><button name=b value=1></button><button name=c>",
            "b=1",
        ),
        ("<input type=image name=a>", "a.x=0&a.y=0"),
        ("<input type=file name=a><input type=hidden name=_charset_>", "a=&_charset_=UTF-8"),
        ("<input name=a form=other></form><input name=b form=f><input name=c>", "b="),
    ],
)
def test_what_a_browser_sends(controls, sent):
    assert submit(f"<form id=f method=post>{controls}").body.decode() == sent


def test_a_form_between_table_and_row():
    html = "<table><form><tr><td><input name=a></tr></form><form><tr><td><input name=b></table>"
    assert submit(html).url == "http://a.test/page?a="


def test_given_values_replace_remove_and_add():
    html = "<form action=/s?x=1><input name=a><input name=b><input name=a><input name=c>"
    assert submit(html, formdata={"d": 1, "b": None, "a": 2}).url == "http://a.test/s?a=2&c=&d=1"


def test_buttons():
    html = (
        "<base href=/b/><form><button name=a></button><button name=b formaction=x formmethod=post>"
    )
    for clickdata in ({"name": "b"}, {"nr": 1}):
        request = submit(html, clickdata=clickdata)
        assert (request.method, request.url, request.body) == ("POST", "http://a.test/b/x", b"b=")
    assert submit(html, dont_click=True).url == "http://a.test/page?"
    with pytest.raises(ValueError, match="no submit button"):
        submit(html, clickdata={"name": "c"})


@pytest.mark.parametrize(
    "which",
    [{"formname": "n"}, {"formid": "i"}, {"formnumber": 1}, {"formcss": "p"}, {"formxpath": "//p"}],
)
def test_choosing_the_form(which):
    assert submit("<form></form><form name=n id=i action=/2><p>", **which).url.endswith("/2?")
    with pytest.raises(ValueError, match="no form"):
        submit("<form></form>", **which)


def test_the_pages_encoding_and_session():
    source = Request(URL, session="s", proxy="http://p.test")
    request = submit("<form><input name=a value=é>", "cp1252", source, formdata={"b": "中"})
    assert request.url.endswith("?a=%E9&b=%26%2320013%3B")
    assert (request.session, request.proxy) == ("s", "http://p.test")
    assert submit("<form accept-charset=utf-8><input name=a value=é>", "cp1252").url.endswith("%A9")


def test_uploads(tmp_path):
    (path := tmp_path / "a.txt").write_bytes(b"\n\xff")
    html = "<form method=post enctype=multipart/form-data>"
    html += "<input name=a value=1><input type=file name=f>"
    request = submit(html, files={"f": [path, ('b".x', b"2")]})
    assert parts(request) == [("a", None, b"1"), ("f", "a.txt", b"\n\xff"), ("f", "b%22.x", b"2")]
    assert b"Content-Type: text/plain" in request.body
    assert submit(html).body == submit(html).body
    assert parts(request.replace(formdata={"z": 1})) == [("z", None, b"1")]
    with pytest.raises(ValueError, match="multipart"):
        submit("<form>", files={"f": path})


def test_plain_text_forms():
    assert submit("<form method=post enctype=text/plain><input name=a value=&>").body == b"a=&\r\n"


def test_replace():
    request = FormRequest(URL, "done", formdata={"a": 1})
    assert request.replace(priority=1).body == b"a=1"
    twin = request.replace(formdata={"a": 2})
    assert (type(twin), twin.body, twin.callback) == (FormRequest, b"a=2", "done")


def test_json():
    request = JsonRequest(URL, data={"b": 1, "a": []})
    assert (request.method, request.body) == ("POST", b'{"a": [], "b": 1}')
    assert request.headers["content-type"] == "application/json"
    assert request.replace(data=[]).body == b"[]"
    assert (JsonRequest(URL).method, JsonRequest(URL, data=0, method="PUT").method) == (
        "GET",
        "PUT",
    )
    with pytest.raises(ValueError, match="not both"):
        JsonRequest(URL, data=1, body="1")
