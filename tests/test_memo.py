from crawler.memo import Memo


def test_it_calls_once_for_each_short_text_and_stays_small():
    calls = []
    memo = Memo(lambda text: calls.append(text) or text.upper(), most=3, longest=2)
    texts = ["a", "b", "a", "long", "long", "b"]
    assert [memo[text] for text in texts] == [text.upper() for text in texts]
    assert calls == ["a", "b", "long", "long"]
    for number in range(20):
        assert memo[str(number)] == str(number) and len(memo) <= 3
