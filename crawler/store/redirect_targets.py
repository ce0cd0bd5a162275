"""What the job knows of the pages that redirects lead to.

Of the requests that reach one page for one callback, only the first parses it. An alias row holds
that request's claim to the page.
"""

from crawler.store import admission, states
from crawler.store.admission import Holder
from crawler.store.batch import RedirectTarget
from crawler.store.database import is_among, pack_values
from crawler.store.states import FINAL, RequestState
from crawler.store.store import Store
from crawler.targets.verdict import GATE_SOURCES, Verdict, verdict


def judge(store: Store, target: RedirectTarget) -> Verdict | None:
    """The verdict on a target. If the request is to have the page, it is claimed for it.

    None while a request that got there first may yet reject the page as a captcha.
    """
    callback = admission.callback_in(target.serialized)
    holders = admission.holders(store, target.key)
    own_right = [each for each in holders if _is_own_right(store, each, target)]
    asked_for_by = {each.callback for each in own_right}
    is_confirmed = any(h.state == RequestState.ALIAS and h.callback == callback for h in holders)
    if is_confirmed and target.doubt and target.id and not own_right:
        claimed = _claim(store, target, {target.key: holders})
        return Verdict.CONFIRMED if claimed is Verdict.PAGE else claimed
    if doubt := target.doubt:
        if doubt.source and not asked_for_by:
            arrivals = [(name, doubt.source) for name in doubt.names]
            store.insert("arrivals", "target TEXT, source TEXT", arrivals, "ON CONFLICT DO NOTHING")
        found = verdict(callback, asked_for_by, *_evidence(store, doubt.names))
    else:
        found = Verdict.DUPLICATE if callback in asked_for_by else Verdict.PAGE
    if found is Verdict.DUPLICATE and target.id:
        same = next(each for each in own_right if each.callback == callback)
        is_pending = same.is_alias and not _has_ended(admission.owner_state(store, same))
        return None if is_pending else found
    if found is not Verdict.PAGE or not target.id:
        return found
    claims = {target.key: holders}
    if target.text_key:
        claims[target.text_key] = admission.holders(store, target.text_key)
    return _claim(store, target, claims)


def _is_own_right(store: Store, holder: Holder, target: RedirectTarget) -> bool:
    """Whether another request has asked for this very page, and has not been sent elsewhere."""
    if holder.state == RequestState.ALIAS:
        return holder.parent != target.id and admission.owner_state(store, holder) is not None
    is_fetched = holder.state not in (RequestState.SKIPPED, RequestState.DOUBTFUL_ALIAS)
    is_elsewhere = holder.final_url not in (None, holder.url.partition("#")[0])
    return is_fetched and not is_elsewhere and holder.id != target.id


def _has_ended(state: RequestState | None) -> bool:
    return state in (*FINAL, RequestState.HELD)


def _evidence(store: Store, names: tuple[str, ...]) -> tuple[int, bool]:
    """How many URLs have reached the page by temporary redirects, and whether it is a gate."""
    named, packed = is_among(store.database, "target", "TEXT"), pack_values(names)
    [(sources, gates)] = store.database.select(
        f"(SELECT COUNT(*) FROM (SELECT DISTINCT source FROM arrivals WHERE {named} "
        f"LIMIT {GATE_SOURCES}) AS few); (SELECT COUNT(*) FROM gates WHERE {named})",
        "",
        packed,
        packed,
    )
    return sources, bool(gates)


def _claim(store: Store, target: RedirectTarget, claims: dict[str, list[Holder]]) -> Verdict | None:
    """Claim each of these keys, given their holders, unless another request has one of them."""
    callback, rows = admission.callback_in(target.serialized), []
    state = RequestState.DOUBTFUL_ALIAS if target.doubt else RequestState.ALIAS
    for key, holders in claims.items():
        if any(each.id == target.id and each.callback == callback for each in holders):
            continue  # its redirects have led back to its own URL
        alias = next((a for a in holders if a.is_alias and a.callback == callback), None)
        if alias and alias.parent != target.id and (owner := admission.owner_state(store, alias)):
            if not target.doubt:
                states.confirm_alias(store.database, alias.id)
            return Verdict.CLAIMED if _has_ended(owner) else None
        place = alias.key if alias else admission.free_key(key, holders)
        rows.append((target.id, place, target.url, target.serialized, state))
    store.insert(
        "requests",
        "parent BIGINT, key TEXT, url TEXT, recipe TEXT, state TEXT",
        rows,
        "ON CONFLICT (key) DO UPDATE SET parent = excluded.parent, url = excluded.url",
    )
    return Verdict.PAGE
