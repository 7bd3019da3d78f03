"""What redaction knows: the names of secrets, the forms of tokens, and the flags of programs."""

MASK = "[REDACTED]"


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Names. They are compared in lower case and without separators, in keys and in text alike.

# A person chooses these, so a plain word may be one.
PASSWORD_ENDINGS = _words("password passwd passphrase secret storepass keypass sshpass")
PASSWORD_WORDS = _words("pass pwd")
# A machine issues these. An ending may close a longer word, while a word must stand alone.
CREDENTIAL_ENDINGS = _words("token credential cookie authorization connectionstring")
CREDENTIAL_WORDS = _words("auth bearer cvv jwt otp totp")
# Before "key", these make it a credential. After any other word, its value decides.
SECRET_KEYS = _words(
    "access account api auth encryption license master private secret signing ssh subscription"
)
PLAIN_KEYS = _words(
    """blob cache call dedup dedupe foreign group hash host idempotency index issue item lock
    lookup object parent partition primary project pub public publishable range routing row s
    scope shard sort storage unique"""
)
# "tokens" is a count, unless one of these comes first.
SECRET_TOKENS = _words("access api auth bearer refresh")
PLAIN_TOKENS = _words("cancellation continuation next page")
# "token_value" is as secret as "token", while "token_type" is not.
STILL_THE_SECRET = _words(
    "base bytes confirm confirmation data hash header json pem str string text value"
)
# A flag that begins so, such as --ask-pass, takes no value.
SWITCHES = _words("allow ask disable enable no prompt require show skip use with without")
# A small number under one of these is a count, as in {"pass": 12, "fail": 0}.
COUNTED = _words("pass auth token secrets cookies credentials passwords keys")

# Values that follow a secret's name in text and are none: constants, types, modes and prose.
PLAIN_VALUES = frozenset(
    _words(
        """none null nil undefined true false yes no on off str string int bool boolean bytes any
        text number object unknown auto basic bearer default oauth token include inherit omit
        same-origin required optional read write and or is to for the if in with await new not
        lambda"""
    )
)
# Several words after "password:" are a sentence about it, or code, if one of these is among them.
PROSE = frozenset(
    _words(
        """a an the this that your of as at by from be are was must should may can cannot will when
        too used use user account login database server enter invalid incorrect wrong missing empty
        denied failed failure error expired changed unchanged updated set yield typeof"""
    )
)
# A capitalised word that ends so is a type, as in "password: CharField".
TYPE_ENDINGS = _words("Buffer Bytes Column Field Input Mapped Str String Type")
AUTH_SCHEMES = _words("basic bearer token digest bot apikey")

# Tokens that say what they are: the prefixes, the characters that follow, and the least number of
# those. The alphabets are the insides of a regular expression's [].
_HEX, _UPPER, _ALNUM = "0-9a-fA-F", "0-9A-Z", "0-9A-Za-z"
_URL_SAFE, _BASE64 = _ALNUM + r"_\-", _ALNUM + "+/="
_DOTTED, _PADDED = _URL_SAFE + ".", _URL_SAFE + "="
TOKENS: dict[str, tuple[str, str, int]] = {
    "1Password secret key": ("A3-", _UPPER + r"\-", 36),
    "1Password service account": ("ops_eyJ", _BASE64 + r"_\-", 100),
    "Adobe": ("p8e-", _URL_SAFE, 32),
    "age": ("AGE-SECRET-KEY-1", _UPPER, 58),
    "Airtable": ("pat", _ALNUM + ".", 79),
    "Alibaba Cloud": ("LTAI", _ALNUM, 16),
    "Artifactory": ("AKCp cmVmd", _ALNUM, 59),
    "Atlassian": ("ATATT3 ATCTT3", _PADDED, 100),
    "AWS": ("AKIA ASIA ABIA ACCA A3T", _UPPER, 16),
    "AWS Bedrock": ("ABSK bedrock-api-key-", _BASE64, 28),
    "Brevo": ("xkeysib- xsmtpsib-", _URL_SAFE, 64),
    "Clojars": ("CLOJARS_", _ALNUM, 60),
    "Cloudflare origin CA": ("v1.0-", _HEX + r"\-", 170),
    "Databricks": ("dapi", _HEX + r"\-", 32),
    "Defined Networking": ("dnkey-", _PADDED, 70),
    "DigitalOcean": ("doo_v1_ dop_v1_ dor_v1_", _HEX, 64),
    "Docker Hub": ("dckr_pat_ dckr_oat_", _URL_SAFE, 24),
    "Doppler": ("dp.pt. dp.st. dp.sa. dp.ct.", _DOTTED, 40),
    "Dropbox": ("sl.", _DOTTED + "=", 130),
    "Duffel": ("duffel_live_ duffel_test_", _PADDED, 43),
    "Dynatrace": ("dt0c01.", _DOTTED, 89),
    "EasyPost": ("EZAK EZTK", _ALNUM, 54),
    "Facebook": ("EAAC EAAM", _ALNUM, 100),
    "Flutterwave": ("FLWSECK- FLWSECK_TEST-", _URL_SAFE, 12),
    "Fly.io": ("fo1_ fm1a_ fm1r_ fm2_", _BASE64 + r"_\-", 43),
    "Frame.io": ("fio-u-", _PADDED, 64),
    "GitHub": ("ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", _ALNUM + "_", 20),
    "GitLab": (
        "glpat- glagent- glcbt- gldt- glffct- glft- glimt- gloas- glptt- glrt- glsoat- GR1348941",
        _DOTTED,
        20,
    ),
    "GitLab session": ("_gitlab_session=", _ALNUM, 32),
    "Google": ("AIza GOCSPX-", _URL_SAFE, 28),
    "Google OAuth": ("ya29.", _DOTTED, 30),
    "Grafana": ("eyJrIjoi glc_ glsa_", _BASE64 + "_", 32),
    "Groq": ("gsk_", _ALNUM, 48),
    "Harness": ("pat. sat.", _DOTTED, 68),
    "Heroku": ("HRKU-", _URL_SAFE, 36),
    "Hugging Face": ("hf_ api_org_", _ALNUM, 30),
    "Infracost": ("ico-", _ALNUM, 32),
    "Intra 42": ("s-s4t2ud- s-s4t2af-", _HEX, 64),
    "Linear": ("lin_api_", _ALNUM, 40),
    "New Relic": ("NRAK- NRII-", _URL_SAFE, 27),
    "Notion": ("ntn_", _ALNUM, 40),
    "npm": ("npm_", _ALNUM, 30),
    "Octopus Deploy": ("API-", _UPPER, 26),
    "OpenAI, Anthropic": ("sk-", _URL_SAFE, 16),
    "OpenShift": ("sha256~", _URL_SAFE, 43),
    "Perplexity": ("pplx-", _ALNUM, 48),
    "pev": ("pevt_", _URL_SAFE, 10),
    "PlanetScale": ("pscale_tkn_ pscale_oauth_ pscale_pw_", _DOTTED + "=", 32),
    "Postman": ("PMAK-", _HEX + r"\-", 59),
    "Prefect": ("pnu_ pnb_", _ALNUM, 36),
    "Pulumi": ("pul-", _HEX, 40),
    "PyPI": ("pypi-AgE", _URL_SAFE, 10),
    "ReadMe": ("rdme_", _ALNUM, 70),
    "RubyGems": ("rubygems_", _HEX, 48),
    "Scalingo": ("tk-us-", _URL_SAFE, 48),
    "SendGrid": ("SG.", _DOTTED + "=", 66),
    "Sentry": ("sntrys_ sntryu_", _BASE64 + "_", 64),
    "SettleMint": ("sm_aat_ sm_pat_ sm_sat_", _ALNUM, 16),
    "Shippo": ("shippo_live_ shippo_test_", _HEX, 40),
    "Shopify": ("shpat_ shpca_ shppa_ shpss_", _HEX, 32),
    "Slack": ("xapp- xoxa- xoxb- xoxc- xoxd- xoxe- xoxe. xoxo- xoxp- xoxr- xoxs-", _DOTTED, 10),
    "SonarQube": ("sqa_ sqp_ squ_", _ALNUM, 40),
    "Sourcegraph": ("sgp_", _ALNUM + "_", 40),
    "Square": ("sq0atp- sq0csp-", _URL_SAFE, 22),
    "Standard Webhooks": ("whsec_", _BASE64 + "_", 10),
    "Stripe": ("sk_live_ sk_test_ sk_prod_ rk_live_ rk_test_ rk_prod_", _URL_SAFE, 10),
    "Tailscale": ("tskey-", _URL_SAFE, 20),
    "Twilio": ("SK", _HEX, 32),
    "Typeform": ("tfp_", _DOTTED + "=", 59),
    "Vault": ("hvs. hvb.", _URL_SAFE, 24),
    "xAI": ("xai-", _ALNUM, 60),
}

# Credentials that have no prefix: a clue in lower case, and a pattern. The group `secret` is
# masked, or else the whole match.
_START = r"(?:(?<![\w~-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_PEM_BREAK = r"(?:\s|\\[rn])*+"
SHAPES: tuple[tuple[str, str], ...] = (
    (
        "private key",
        r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        rf"(?:{_PEM_BREAK}(?:[A-Za-z-]{{4,20}}: [\w,-]++|[A-Za-z0-9+/=]{{16,}}+))++"
        rf"(?:(?:{_PEM_BREAK}[A-Za-z0-9+/=]{{1,15}}+){{0,2}}{_PEM_BREAK}"
        r"-----END [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----)?",
    ),
    ("eyj", _START + r"eyJ[\w-]{8,}+\.[\w-]{8,}+\.[\w-]*+"),
    ("://", r"""://[^\s/:@"'`]{0,200}+:(?P<secret>(?:[^\s/"'`$;|<>]|\$(?![({])){1,500})@"""),
    ("://", r"://(?=[\w-]{0,40}\d[A-Za-z]{1,20}\d)(?P<secret>[\w-]{12,500}+):?@"),
    ("bearer ", r"(?i)\bbearer (?=[a-z]{0,19}+[\w~+/])(?P<secret>[\w.~+/-]{8,}+=*+)"),
    ("sig=", r"(?i)[?&]sig=(?P<secret>[\w%+/=-]++)"),
    ("signature=", r"(?i)[?&](?:x-amz-|x-goog-)?signature=(?P<secret>[\w%+/=-]++)"),
    ("identified by ", r"(?i)identified by '(?P<secret>[^\s'`]{1,200}+)'"),
    (
        "hooks.slack.com/",
        r"hooks\.slack\.com/(?:services|workflows|triggers)/(?P<secret>[\w/+-]++)",
    ),
    ("/api/webhooks/", r"discord(?:app)?\.com/api/webhooks/(?P<secret>[\w/-]++)"),
    (".webhook.office.com/", r"\.webhook\.office\.com/webhookb2/(?P<secret>[\w@/-]++)"),
    ("api.telegram.org/", r"api\.telegram\.org/bot(?P<secret>\d++:[\w-]++)"),
    (".atlasv1.", _START + r"[A-Za-z0-9]{14}\.atlasv1\.[\w=-]{60,}+"),  # Terraform Cloud
    ("q~", _START + r"[\w.~-]{3}\dQ~[\w.~-]{31,}+"),  # Microsoft Entra
)

# Programs that take a password after a short flag. A flag is a pattern for all that comes before
# the password. Long flags such as --password are found by their names.
_NEXT = "[ =]?"
PASSWORD_FLAGS: dict[str, str] = {
    "sshpass": "-p ?",
    "docker login, podman login, buildah login, nerdctl login, skopeo login": f"-p{_NEXT}",
    "oras login, registry login, az login, acr login, oc login, cf login": f"-p{_NEXT}",
    "twine upload, mongo, mongosh, mongodump, mongorestore, mongoexport, mongoimport": "-p ",
    "mysql, mysqladmin, mysqldump, mysqlimport, mariadb, mariadb-dump, 7z, 7za, unrar": "-p",
    "redis-cli, valkey-cli, redis-benchmark": "-a ",
    "sqlcmd, bcp, zip, unzip, mosquitto_pub, mosquitto_sub, ipmitool": "-P ?",
    "ldapsearch, ldapadd, ldapmodify, ldapdelete, ldapwhoami, add-generic-password": "-w ",
    "ssh-keygen": "-[NP] ",
    "gh secret set": "(?:-b|--body)[ =]",
    "curl": rf"""(?:-[uU]|--user|--proxy-user){_NEXT}["']?[\w.@$-]{{0,200}}+:""",
    "smbclient": r"""-U ?["']?[\w.@\\/-]{1,200}+%""",
}
