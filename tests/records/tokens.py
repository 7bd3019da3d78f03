"""Made-up tokens of each form that gitleaks knows without a name or a file's path beside it.

A form gives the kinds and numbers of its random characters: `<h32>` is 32 hex digits.
"""

import re
from string import ascii_letters, ascii_lowercase, ascii_uppercase, digits

ALPHABETS = {
    "a": ascii_letters + digits,
    "b": ascii_letters + digits + "+/",
    "d": digits,
    "h": digits + "abcdef",
    "l": ascii_lowercase + digits,
    "L": ascii_letters,
    "U": ascii_uppercase + digits,
    "w": ascii_letters + digits + "_-",
}
UUID = "<h8>-<h4>-<h4>-<h4>-<h12>"
FORMS = f"""
    A3-<U6>-<U11>-<U5>-<U5>-<U5> ops_eyJ<b250> p8e-<a32> AGE-SECRET-KEY-1<U58> pat<a14>.<h64>
    LTAI<a20> sk-ant-admin01-<w93>AA sk-ant-api03-<w93>AA AKCp<a69> cmVmd<a59> ATATT3<w186>
    sc_<a12>.<a5>.acc_<l12>.<b60> AKIA<U16> ABSK<b120> bedrock-api-key-<b200> <a3><d1>Q~<w34>
    4b1d<a38> CLOJARS_<l60> v1.0-<h24>-<h146> dapi<h32> doo_v1_<h64> dop_v1_<h64> dor_v1_<h64>
    <w24>.<w6>.<w27> dp.pt.<a43> duffel_live_<w43> dt0c01.<U24>.<U64> EZAK<a54> EZTK<a54>
    <d15>|<w27> EAAM<a120> FLWSECK_TEST-<h12> FLWPUBK_TEST-<h32>-X FLWSECK_TEST-<h32>-X fo1_<w43>
    fio-u-<w64> AIza<w35> ghs_<a36> github_pat_<a22>_<a59> gho_<a36> ghp_<a36> ghr_<a36>
    glcbt-<a2>_<w20> gldt-<w20> glffct-<w20> glft-<w20> glimt-<w25> glagent-<w50> gloas-<w64>
    glpat-<w20> glpat-<w30>.<l9> glptt-<h40> GR1348941<w20> glrt-<w20> glrt-t1_<w30>.<l9>
    glsoat-<w20> _gitlab_session=<l32> eyJrIjoi<a80> glc_<b60> glsa_<a32>_<h8>
    pat.<w22>.<a24>.<a20> <a14>.atlasv1.<w67> HRKU-AA<w58> hf_<L34> api_org_<L34> ico-<a32>
    s-s4t2ud-<h64> eyJ<a20>.eyJ<w30>.<w43> ZXlKaGJHY2lPaU<a80> lin_api_<a40> <a6>_<a29>_mmk
    https://acme.webhook.office.com/webhookb2/{UUID}@{UUID}/IncomingWebhook/<h32>/{UUID}
    ntn_<d11><a35> npm_<a36> API-<U26> sk-proj-<w74>T3BlbkFJ<w74> sha256~<w43> pplx-<a48>
    pscale_tkn_<w43> pscale_oauth_<w43> pscale_pw_<w43> PMAK-<h24>-<h34> pnu_<a36> pul-<h40>
    pypi-AgEIcHlwaS5vcmc<w80> rdme_<l70> rubygems_<h48> tk-us-<w48> SG.<w22>.<w43>
    xkeysib-<h64>-<a16> sntrys_eyJpYXQiO<b120>_<b43> sntryu_<h64> sm_aat_<a16> sm_pat_<a16>
    sm_sat_<a16> shippo_live_<h40> shpat_<h32> shpca_<h32> shppa_<h32> shpss_<h32>
    https://<h8>:<h8>@gems.contribsys.com xapp-1-<U11>-<d13>-<h64> xoxb-<d12>-<d12>-<a24>
    xoxe.xoxp-1-<U164> xoxe-1-<U146> xoxb-<d11>-<a24> xoxs-<d10>-<d10>-<d10>-<h10> xoxa-2-<a30>
    xoxp-<d12>-<d12>-<d12>-<h32> https://hooks.slack.com/services/<U9>/<U11>/<a24> sgp_<h40>
    EAAA<w60> sk_live_<a24> SK<h32> hvb.<w150> hvs.<w95>
""".split()
FORMS.append("-----BEGIN EC PRIVATE KEY-----\n<b64>\n<b64>\n-----END EC PRIVATE KEY-----")

PLACES = ["%s", "It said %s.", "https://a.invalid/%s?x=1", 'run("%s")', r"one\n%s", "a%%3D%s"]


def made_up(form, random):
    """A token of this form, and its random parts."""
    parts = []

    def part(found):
        parts.append("".join(random.choices(ALPHABETS[found[1]], k=int(found[2]))))
        return parts[-1]

    return re.sub(r"<(\w)(\d+)>", part, form), parts


def is_masked(form, redact, random):
    """Whether no random part of 8 characters or more is left, in any of the places."""
    for place in PLACES:
        token, parts = made_up(form, random)
        shown = redact(place % token)
        ends = [end for part in parts if len(part) >= 8 for end in (part[:8], part[-8:])]
        if token in shown or any(end in shown for end in ends):
            return False
    return True
