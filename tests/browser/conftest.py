import pytest

from tests.browser.lab import Lab, chromium, server


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory):
    folder, elsewhere = tmp_path_factory.mktemp("lab"), []
    with server(folder) as (url, token), chromium() as browser:

        def note(request):
            if not request.url.removeprefix("blob:").startswith(url):
                elsewhere.append(request.url)

        page = browser.new_page()
        page.on("request", note)
        yield Lab(page, folder, url, token), elsewhere


@pytest.fixture
def lab(shared_lab):
    lab, elsewhere = shared_lab
    lab.errors.clear()
    elsewhere.clear()
    lab.page.set_viewport_size({"width": 1100, "height": 900})
    lab.page.mouse.move(0, 0)
    yield lab
    lab.close()
    if lab.page.locator("body[data-jp-theme-light=false]").count():
        lab.use_theme("Light")
    assert (lab.errors, elsewhere) == ([], [])
