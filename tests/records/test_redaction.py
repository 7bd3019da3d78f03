import hashlib
import logging
from pathlib import Path
from random import Random

import msgspec
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pev
from pev.evidence.redaction import MASK, Redactor, is_secret_name, redact
from pev.evidence.values import Secrecy, VarKeyword, record_text, record_value
from pev.verifiers import file_contains
from tests.records.tokens import FORMS, is_masked
from tests.support import last_run, stored_bytes

DUMMY = "Zq8dummy7value0123456789abcdefABCDEF"


@pytest.mark.parametrize(
    "text",
    [
        f"Authorization: Bearer {DUMMY}",
        f"curl -H 'authorization: Basic {DUMMY}' -s",
        f"curl -u admin:{DUMMY} x",
        f"failed with bearer {DUMMY}.",
        f"Cookie: theme=dark; sid={DUMMY}",
        f"postgres://user:{DUMMY}@db/app",
        f"redis://:p@{DUMMY}@cache",
        f"https://a.invalid/?x=1&access_token={DUMMY}&y=2",
        f"https://a.invalid/?sig={DUMMY}",
        f"export AWS_SECRET_ACCESS_KEY={DUMMY}",
        f"Server=db;Pwd={DUMMY};Port=1",
        f'{{"password": "two words {DUMMY}"}}',
        f'{{\\"apiKey\\":\\"{DUMMY}\\"}}',
        f"{{'client_secret': 'a;{DUMMY}'}}",
        f"deploy --api-key {DUMMY}",
        f"deploy --db-password='{DUMMY}'",
        f"DB_PASS={DUMMY} SECRET_KEY_BASE={DUMMY}",
        f"mysql -u root -p{DUMMY} shop",
        f'{{"auth":"{DUMMY}", "password": "a; {DUMMY}"}}',
        f'Cookie: sid="{DUMMY}"',
        f"<db.password>{DUMMY}</db.password>",
        f"password=Tr0ub&{DUMMY}",
        f"sk-proj-{DUMMY}",
        f"ghp_{DUMMY}",
        f"xoxb-{DUMMY}",
        f"pevt_{DUMMY}",
        f"eyJhbGciOiJIUzI1.eyJzdWIiOiIx.{DUMMY}",
        f"-----BEGIN RSA PRIVATE KEY-----\n{DUMMY}\n{DUMMY}==\n-----END RSA PRIVATE KEY-----",
        f"-----BEGIN PRIVATE KEY-----\\n{DUMMY}\\ncut off",
    ],
)
def test_credentials_are_found_by_their_shape(text):
    assert DUMMY not in redact(text) and MASK in redact(text)
    assert redact(redact(text)) == redact(text)


@pytest.mark.parametrize(
    "text",
    [
        "max_tokens=100 and the task-list-of-things-to-do-today",
        "the bearer of news; Bearer authentication failed",
        "https://a.invalid:8080/a@b",
        "if token == other: pass",
        "TOKEN=$OTHER run",
        "TOKEN= ./wipe.sh",
        "token = shutil.rmtree('data')",
        "token=secret=read(name)",
        "def login(password: str, token: Optional[str]=None)",
        "SET password = NULL",
        "rm -r sk-production-database",
        "curl http://h.invalid:80;reboot;@x",
        "a1b2c3d4e5f60718293a4b5c6d7e8f9012345678",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "command",
    [
        "PASSWORD=x;rm -r scratch",
        "TOKEN=$(rm -r scratch)",
        'TOKEN="$(rm -r scratch)"',
        "TOKEN=a`rm -r scratch`",
        'echo "password=" ; rm -r scratch ; echo "x"',
        "echo 'token='x;rm -r scratch;echo 'y'",
        "echo cookie: a=b; rm -r scratch",
        "echo authorization: x && rm -r scratch",
        "echo -----BEGIN PRIVATE KEY-----\nrm -r scratch\n-----END PRIVATE KEY-----",
    ],
)
def test_a_mask_does_not_hide_what_a_command_would_run(command):
    assert "rm -r scratch" in redact(command)


def cases(text):
    """One to a line, in which ⏎ is a line break."""
    return [line.strip().replace("⏎", "\n") for line in text.strip().splitlines()]


ASSIGNMENTS = r"""
    RAILS_MASTER_KEY=§ rails c
    TS_AUTHKEY=§ SSH_KEY=§ JWT=§ PASS=§ API_KEYS=§ CONNECTION_STRING=§
    STRIPE_KEY=§ openai_key = "§"
    Ocp-Apim-Subscription-Key: §
    API key: §
    API_KEY: str = "§"
    token: Optional[str] = '§'
    const password: string | null = "§";
    let password: &str = "§";
    var password string = "§"
    char password[] = "§";
    os.environ["API_KEY"] = "§"
    password := "§"
    PASSWORD ?= §
    password = b"§"
    password          = '''§'''
    'password' => '§',
    connect(password=§, user=name)
    if password == "§":
    define('DB_PASSWORD', '§');
    os.getenv("API_KEY", "§")
    SecretStr("§")
    ENV DB_PASSWORD §
    machine a.invalid login ann password §
    aws configure set aws_secret_access_key §
    CREATE USER ann PASSWORD '§'; CREATE USER bob IDENTIFIED BY '§';
    <add key="Password" value="§" />
    - name: DB_PASSWORD⏎  value: §
    db:⏎  password: |⏎    §⏎⏎    §⏎  user: ann
    - token: >-⏎    §⏎- next
    "Authorization": "Bearer §"
    https://§@a.invalid/a.git
    //a.invalid/:_authToken=§
    password = (⏎    "§"⏎)
    {"password":⏎ "§", "api_keys": ["§"]}
    const token = `§`
    gcloud run deploy --set-env-vars TOKEN=§,MODE=fast
    İİİ password=§ İ
    sshpass -p § ssh -p 22 host
    sshpass -p'§' scp a b:
    docker login -u ann -p § a.invalid && docker run -p 80:80 app
    docker exec db /usr/bin/mysql -uroot -p§ shop
    redis-cli -h cache \⏎ -a "§" ping
    sqlcmd -S db -P §
    openssl rsa -passin pass:§
    keytool -storepass § -list
"""
# People choose passwords that look like the names of variables.
CHOSEN = r"""
    PASSWORD=§ ./run
    setup() {⏎  PASSWORD=§⏎}
    - user=ann, password=§, port=1
    host=db password=§ user=ann
    Server=db;Pwd=§;Port=1
    db:⏎  password: §⏎  user: ann
    [db]⏎password = §⏎
    login --password §
    curl -H "X-Api-Key: §" a.invalid
    connect(password="§")
    redis-cli -a §
    (user=ann, password=§)
    Login failed (password=§, user=ann)
    User{name=ann, password=§}
    host=db password=§
"""
PHRASES = r"""
    password: §
    db:⏎  passphrase: § # old⏎  user: ann
    [db]⏎password = §⏎
"""
SINGLE_QUOTED = r"""
    PASSWORD='§' ./run
    password: '§'
    connect(password='§')
    login --password '§'
    sshpass -p '§' ssh host
    mysql -p'§' shop
"""


@pytest.mark.parametrize(
    ("form", "secret"),
    [(form, "Zq8" + "Xv3Lm9Tp2") for form in cases(ASSIGNMENTS)]
    + [
        (form, word)
        for form in cases(CHOSEN)
        for word in ("letmein", "hunter2", "S3cr3t!", "471108")
    ]
    + [(form, words) for form in cases(PHRASES) for words in ("correct horse battery", "r2d2 c3po")]
    + [(form, word) for form in cases(SINGLE_QUOTED) for word in ("$ecret", "$uper$afe1")]
    + [("password: §", "Springfield"), ("host=db password=§", "my_password")],
)
def test_the_literal_is_masked_and_nothing_else(form, secret):
    masked = form.replace("§", MASK)
    assert redact(form.replace("§", secret)) == masked == redact(masked)


CODE = r"""
    connect(password=settings.db_password)
    password=request.args.pw
    connect(host, password=typed, user=name)
    connect(⏎    password=typed,⏎    token=token2⏎)
    +connect(⏎+    token=tok⏎+)
    connect(⏎    token=tok  # from the login⏎)
    +connect(⏎+    url, token=tok, retries=2⏎+)
    Login(password=typed)
    dict(PASSWORD=config.PASSWORD)
    self.token = token⏎self.password=typed
    password = args.password or default
    password = new_password
    password=typed if given else None
    ⏎    password = typed⏎
    const token = await fetchToken();
    { password: typed, token: user?.token, secret: other }
    password = user->password; token = Token::EMPTY;
    password: SecretStr⏎token: Option<String>⏎auth: AuthBase
    token: str = DEFAULT
    token=next_token⏎    password=new_password⏎token=nextToken
    password: Field⏎    password: CharField⏎    password: Mapped
    password: the one to log in with⏎password: Database password⏎Password: too short
    password = typed as string⏎password = yield prompt
    rows = (connect(user=name, password=typed), dict(a=(1), password=typed))
    password: '$DB_PASSWORD'⏎echo "password='$typed'"; sh -c "mysql -p'$typed' shop"
    aws secretsmanager delete-secret --secret-id arn:aws:secretsmanager:eu-west-1:1:secret:prod-db
    api_key=config.s3AccessKeyV2Id⏎token = base64token
    class Token:⏎    "Signed."
    password = os.environ["PASSWORD"]
    url = "?password=" + typed + "&user=" + name
    typed = input("Password: ") or input("Again: ")
    headers = {"Authorization": f"Bearer {token}", "Cookie": f"sid={sid}"}
    headers = {"Authorization": "Bearer " + token}
    f"postgres://{user}:{password}@db/#token={token}"
    credentials = "%s:%s" % pair
    password: ${{ secrets.DB_PASSWORD }}⏎token: "{{ vault_token }}"
    {"password": "${DB_PASSWORD}", "api_key": "<your key>", "token": ""}
    UPDATE users SET password = :typed WHERE token = ?
    fields = ["password", "username"]
    {"pass": 12, "fail": 0}
    PASS: test_login⏎pass=3 fail=0
    PWD=/home/ann/app GOOGLE_APPLICATION_CREDENTIALS=/etc/app/key.json SSH_KEY=~/.ssh/id_rsa
    SORT_KEY=name MENU_KEY=F10 cache_key=9f86d081884c7d65 key=9f86d081884c7d65
    request_key=123e4567-e89b-12d3-a456-426614174000
    cat: /etc/passwd: Permission denied⏎src/token.py:12: x
    Invalid token: expired
    git diff fix_auth 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b
    ansible-playbook --ask-pass site.yml
    docker run -p 80:80 --name mysql -p3306:3306 app
    docker login --password-stdin -u ann; mkdir -p out
    sshpass -e ssh -p 22 host
    sshpass -p "$PASSWORD" ssh host
    mysql -p shop; find /var/lib/mysql -print
    npm_config_registry hf_hub_download sk-learn-v2-tutorial-notebook ssh://deploy2@host
"""


@pytest.mark.parametrize("text", cases(CODE))
def test_code_is_never_masked(text):
    assert redact(text) == text


@pytest.mark.parametrize("name", ["sshKey", "X-Auth", "totp", "db.passphrase", "refresh_tokens"])
def test_a_name_counts_alike_as_a_key_and_in_text(name):
    assert record_value({name: DUMMY})[0] == {name: MASK}
    assert redact(f"{name}={DUMMY}") == f"{name}={MASK}"


def test_the_value_decides_under_a_name_of_two_meanings():
    plain = {"pass": 12, "PWD": "/tmp/x8k2m9q1", "ssh_key": "~/.ssh/id", "menu_key": "F10"}
    assert record_value(plain) == (plain, None)
    assert record_value({"pass": ["test_a"]})[1] is None
    secret = {"pass": "letmein", "pwd": "letmein", "ssh_key": f"/{DUMMY}", "stripe_key": DUMMY}
    secret |= {"password": "/letmein", "cvv": 123, "db_pass": 123456}
    assert record_value(secret)[0] == dict.fromkeys(secret, MASK)


def test_an_environment_variable_is_masked_whole():
    assert redact("API_KEYS=one,two MAPS_KEY=abc123 run") == f"API_KEYS={MASK} MAPS_KEY={MASK} run"


def test_a_command_as_a_list_of_words():
    shown, _ = record_value(["sshpass", "-p", "two words", "ssh", "-p", "22", "host"])
    assert shown == ["sshpass", "-p", MASK, "ssh", "-p", "22", "host"]


def test_most_tokens_that_say_what_they_are_get_masked_wherever_they_stand():
    missed = [form for form in FORMS if not is_masked(form, redact, Random(1))]
    assert len(missed) <= len(FORMS) / 10, missed


def test_next_to_nothing_of_our_own_source_is_masked():
    root = Path(__file__).parents[2]
    folders = [root / name for name in ("pev", "evidence", "verifiers", "server")]
    texts = [path.read_text() for folder in folders for path in folder.rglob("*.py")]
    masks = sum(redact(text).count(MASK) - text.count(MASK) for text in texts)
    assert masks < sum(text.count("\n") for text in texts) / 2000


def test_the_digest_of_a_preview_is_keyed():
    text = "x" * 40_000
    digests = [record_value(text, salt=salt)[1].sha256 for salt in (b"a", b"a", b"b", b"")]
    assert digests[0] == digests[1] != digests[2] and digests[3] is None


async def test_the_working_directory_in_an_environment_is_no_password(harness, tmp_path):
    args = {"path": str(tmp_path / "out"), "env": {"PWD": str(tmp_path)}}
    await harness.execute("clean", args, lambda path, env: None)
    assert (await last_run(harness)).arguments == args


def test_names():
    assert all(map(is_secret_name, ["API Key", "access_tokens", "token_value", "db.password"]))
    assert not any(
        map(is_secret_name, ["tests/test_password.py", "cookie.js", "secrets_to_delete"])
    )
    secret = (
        "password DB_PASSWD X-Api-Key apiKey private_key Set-Cookie accessToken secret_key_base"
    )
    plain = "max_tokens author key path next_page_token secret_name passenger keyword token_type"
    assert [name for name in secret.split() if not is_secret_name(name)] == []
    assert [name for name in plain.split() if is_secret_name(name)] == []


@pytest.mark.parametrize("risk", ["medium", "high"])
async def test_no_secret_reaches_the_store_the_log_or_the_model(
    open_harness, tmp_path, caplog, risk
):
    caplog.set_level(logging.DEBUG)
    shown = []

    async def approver(run):
        shown.append(run)
        return True

    class Login(pydantic.BaseModel):
        word: pydantic.SecretStr

    harness = await open_harness(approver=approver)
    dummies = [f"dummy{index}value" for index in range(9)]
    args = {
        "code": f"{dummies[0]}'\"\n/é",
        "headers": {"Authorization": f"Bearer {dummies[1]}", "Cookie": f"sid={dummies[2]}"},
        "items": [{"private_key": dummies[3]}, {"name": "X-Api-Key", "value": dummies[4]}],
        "pairs": [("Authorization", dummies[5])],
        "argv": ["login", "--password", dummies[6]],
        "login": Login(word=dummies[7]),
        "body": f"password={dummies[8]}".encode(),
    }
    options = {"secret": ["code"], "risk": risk, "goal": "Use {code} {headers}"}

    def echo(**given):
        assert given == args
        return {"said": [given["code"], *dummies[1:8]], dummies[1]: 1}

    def leaky_check(call):
        raise ValueError(call.args["code"], *dummies[1:8])

    def leaky_tool(**given):
        raise ValueError(given, *dummies[1:8])

    with pytest.raises(pev.Escalated) as caught:
        await harness.execute("echo", args, echo, verify=[leaky_check], **options)
    with pytest.raises(ValueError, match=dummies[0]):
        await harness.execute("raise", args, leaky_tool, **options)
    everything = f"{stored_bytes(tmp_path)} {caplog.text} {caught.value} {shown}"
    assert [dummy for dummy in dummies if dummy in everything] == []
    assert caught.value.run.arguments["argv"] == ["login", "--password", MASK]


async def test_a_digest_cannot_be_used_to_guess_a_secret(open_harness):
    digests = set()
    for store in ("a.db", "b.db"):
        harness = await open_harness(store={"url": store})
        await harness.execute("unlock", {"pin": 1234}, lambda pin: pin, secret="pin")
        run = await last_run(harness)
        assert run.outcome.result == MASK
        digests.add(run.argument_digest)
    assert len(digests) == 2


async def test_a_large_value_is_a_preview_on_record_and_whole_in_use(harness, tmp_path):
    text = "é" * 3_000_000
    assert await harness.execute("echo", {"text": text}, lambda text: text) == text
    run = await last_run(harness)
    for shown, note in [
        (run.arguments["text"], run.argument_fidelity["text"]),
        (run.outcome.result, run.outcome.fidelity),
    ]:
        assert "shortened" in shown and len(shown) < 2100
        assert note.size == 6_000_000
        assert note.sha256 != hashlib.sha256(text.encode()).hexdigest()
    assert len(stored_bytes(tmp_path)) < 1_000_000


@pytest.mark.parametrize("login", [{"password": "dummy-one"}, {}])
async def test_a_secret_past_the_cut_of_a_preview_stays_out_of_a_later_error(
    open_harness, tmp_path, login
):
    first, second = await open_harness(), await open_harness()
    await first.begin("send", {"request": {"body": "x" * 40_000, **login}})
    run = await last_run(second)
    assert (run.argument_fidelity["request"].form, run.has_secrets) == ("preview", bool(login))
    await second.finish(run.id, error="dummy-one was refused")
    assert (b"dummy-one" in stored_bytes(tmp_path)) != bool(login)


async def test_a_secret_that_a_large_result_names_is_masked_in_its_preview(harness, tmp_path):
    result = {"next": "/cb?t=dummy-one", "body": "x" * 40_000, "access_token": "dummy-one"}
    await harness.execute("login", {}, lambda: result)
    assert b"dummy-one" not in stored_bytes(tmp_path)


@pytest.mark.parametrize("raises", [False, True])
async def test_a_task_keeps_the_secrets_of_its_calls(harness, tmp_path, raises):
    @harness.tool(secret="code", writes="path")
    async def save(path, code):
        Path(path).write_text(f"Say {code}")

    with pytest.raises(ValueError if raises else pev.VerificationFailed):
        async with harness.task("Save", verify=[file_contains("a", "done")]) as task:
            await save("a", "dummy-one")
            assert f"Say {MASK}" in (await task.check()).summary
            if raises:
                raise ValueError("dummy-one")
    assert "dummy-one" not in (await harness.report(task.run.id)).markdown()
    assert b"dummy-one" not in stored_bytes(tmp_path)


@pytest.mark.parametrize("offset", range(1975, 2001, 5))
def test_the_cut_of_a_preview_does_not_expose_part_of_a_secret(offset):
    assert "ghp_Z" not in record_text(" " * offset + f"ghp_{DUMMY} " + "x" * 10_000)


def test_keys_that_look_alike_do_not_hide_each_other():
    shown, note = record_value({1: "a", "1": "b"})
    assert (sorted(shown.values()), note.form) == (["a", "b"], "described")


def test_a_result_of_any_behaviour_can_be_recorded():
    class Hostile:
        def __repr__(self):
            raise RuntimeError

    looped = []
    looped += [looped, looped]
    for value in (Hostile(), looped, iter([]), 10**5000, list(range(100_000))):
        shown, note = record_value(value)
        assert note is not None and len(msgspec.json.encode(shown)) < 40_000


@given(
    st.recursive(
        st.none() | st.integers() | st.floats() | st.text(st.characters()) | st.binary(),
        lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers(), inner),
    )
)
def test_a_value_without_a_note_comes_back_exactly(value):
    shown, note = record_value(value)
    back = msgspec.json.decode(msgspec.json.encode(shown))
    assert note is not None or repr(back) == repr(value)


async def test_a_secret_is_found_in_its_parts_and_in_the_rest_of_a_result(harness, tmp_path):
    def login(key, token):
        return {"access_token": "dummy-one", "next": "/cb?t=dummy-one", "line": key.split()[1]}

    args = {"key": "first-line\ndummy-two", "token": "USDC"}
    await harness.execute("login", args, login, secret="key", not_secret="token")
    assert b"dummy-" not in stored_bytes(tmp_path)
    assert (await last_run(harness)).arguments["token"] == "USDC"


def test_many_secrets_are_masked_as_few_are():
    secrets = [f"pw-{n}-{'x' * (n % 5)}" for n in range(500)]
    assert Redactor(secrets)("a pw-7-xx, pw-499-xxxx and pw-x") == f"a {MASK}, {MASK} and pw-x"


def test_many_short_secrets_are_masked_only_as_whole_words():
    pins = Redactor(map(str, range(500)))
    assert pins("7, 499 and x12, 5000 or 42") == f"{MASK}, {MASK} and x12, 5000 or {MASK}"


def test_text_that_is_too_costly_to_search_is_masked_whole():
    alike = Redactor("a" * size + "b" for size in range(4, 500))
    assert alike("start aaaaab end") == f"start {MASK} end"
    assert alike("start " + "a" * 5000 + " aaaaab").endswith(f"a{MASK}")


def test_what_is_said_of_a_var_keyword_parameter_holds_for_all_that_it_collects():
    secrecy = Secrecy(["login"], ["user"], VarKeyword("login", frozenset(["host"])))
    said = {name: secrecy.says(name) for name in ("host", "pin", "user", "**host", "login")}
    assert said == {"host": None, "pin": True, "user": False, "**host": True, "login": True}
