RENDER = {"default": {"render": True}}


def scripted(code, html=""):
    """A page that runs async code, which can `show` a text and `get` a URL's."""
    return f"""<body>{html}<script>
        const show = text => document.body.appendChild(document.createElement("p")).append(text);
        const get = (...words) => fetch(...words).then(answer => answer.text(), () => "refused");
        (async () => {{ {code} }})()
    </script>"""
