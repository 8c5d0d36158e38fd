from streamtable.connect import Secrets


def test_a_servers_echo_of_the_url_or_a_header_is_masked():
    secrets = Secrets(
        "https://ann:pa%20ssword@example.com/feed?key=k-123456", {"X-Key": "t-654321"}
    )
    echo = "bad k-123456, t-654321 or pa ssword\nfor feed"
    assert secrets.quote(echo) == r"bad ***, *** or ***\nfor feed"
