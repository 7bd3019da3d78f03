"""Where programs usually keep credentials, and which variables a command may see."""

import glob
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase

_IN_HOME = """
.ssh .gnupg .netrc .authinfo .authinfo.gpg .git-credentials .git-credential-cache .password-store
.aws .azure .boto .s3cfg .gsutil .oci .kube .docker .minikube .fly .vault-token .terraformrc
.terraform.d/credentials.tfrc.json .pulumi/credentials.json .databrickscfg .kaggle .env
.npmrc .yarnrc.yml .pypirc .gem/credentials .cargo/credentials .cargo/credentials.toml
.m2/settings.xml .m2/settings-security.xml .gradle/gradle.properties .composer/auth.json
.nuget/NuGet/NuGet.Config .pgpass .pg_service.conf .my.cnf .mylogin.cnf
.claude.json .claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json
.huggingface/token .cache/huggingface/token .cache/huggingface/stored_tokens
.local/share/keyrings .local/share/kwalletd .local/share/python_keyring .local/share/uv/credentials
.pki .mozilla .thunderbird .bash_history .zsh_history .python_history .psql_history .mysql_history
"""
_IN_CONFIG = """
gh hub glab-cli git/credentials gcloud doctl hcloud rclone op sops age github-copilot
containers/auth.json helm/registry helm/repositories.yaml pypoetry/auth.toml composer/auth.json
google-chrome chromium BraveSoftware microsoft-edge
"""
_IN_SYSTEM = "/etc/shadow* /etc/gshadow* /etc/ssh/ssh_host_*_key /etc/ssl/private /etc/krb5.keytab"
_NAMED_BY = """
AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_TOKEN_FILE AZURE_CONFIG_DIR
CLOUDSDK_CONFIG GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG DOCKER_CONFIG GH_CONFIG_DIR GNUPGHOME
NETRC PGPASSFILE NPM_CONFIG_USERCONFIG
"""

_INHERITED = """
PATH HOME USER LOGNAME LANG LANGUAGE LC_* TZ VIRTUAL_ENV CONDA_PREFIX JAVA_HOME GOROOT GOPATH
CARGO_HOME RUSTUP_HOME PYENV_ROOT NVM_DIR GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME
GIT_COMMITTER_EMAIL
"""
_WITHOUT_TERMINAL = {"TERM": "dumb", "PAGER": "cat", "GIT_TERMINAL_PROMPT": "0"}


def credential_paths() -> Iterator[str]:
    """Most of them do not exist."""
    import pwd

    homes = {os.path.expanduser("~")}
    with suppress(KeyError):  # a container's user may have no entry
        homes.add(pwd.getpwuid(os.getuid()).pw_dir)
    configs = {os.path.join(home, ".config") for home in homes}
    configs.update(filter(None, [os.environ.get("XDG_CONFIG_HOME")]))
    for folders, names in ((homes, _IN_HOME), (configs, _IN_CONFIG)):
        yield from (os.path.join(folder, name) for folder in folders for name in names.split())
    for pattern in _IN_SYSTEM.split():
        yield from glob.glob(pattern)
    for name in _NAMED_BY.split():
        yield from filter(None, os.environ.get(name, "").split(os.pathsep))


def clean_environment(also: Iterable[str], defaults: dict[str, str]) -> dict[str, str]:
    """What finds programs and sets the locale, and the variables that match the globs `also`."""
    globs = [*_INHERITED.split(), *also]
    kept = {k: v for k, v in os.environ.items() if any(fnmatchcase(k, glob) for glob in globs)}
    return {"PATH": os.defpath, **_WITHOUT_TERMINAL, **defaults, **kept}
