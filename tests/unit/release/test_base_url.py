import pytest
from support.wheels import make_wheel


@pytest.mark.parametrize(
    "url", ["x.test/files", "https://x.test/{tag}", r"https://x.test\files", "https://a:b@x.test/"]
)
def test_a_base_url_that_would_give_wrong_links_is_refused(project, tmp_path, url):
    said = project.run("index", make_wheel(tmp_path), "-o", "site", "--base-url", url, status=2)
    assert "--base-url: a URL for the static index" in said.stderr
    assert not (project.root / "site").exists()
