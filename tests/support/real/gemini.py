import json

from tests.support.gemini_wire import GEMINI
from tests.support.model import KEY
from tests.support.real import has_network, link_programs
from tests.support.world import write

WIRE = GEMINI
PROFILE = {"harness": "gemini", "model": "gemini-2.5-pro"}  # It takes no thinking level.
INTERRUPT = ["Escape"]

# The file that it keeps a typed key in, where it has no keychain. A Google login cannot be made up: it asks Google.
_SAVE_KEY = """
const [crypto, os] = [require("crypto"), require("os")];
const secret = crypto.scryptSync("gemini-cli-oauth", `${os.hostname()}-${os.userInfo().username}-gemini-cli`, 32);
const iv = crypto.randomBytes(12), cipher = crypto.createCipheriv("aes-256-gcm", secret, iv);
const sealed = Buffer.concat([cipher.update(process.argv[1]), cipher.final()]);
console.log([iv, cipher.getAuthTag(), sealed].map((part) => part.toString("hex")).join(":"));
"""


def set_up(world, tools, model):
    link_programs(world, tools, "gemini")
    settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
    if has_network():
        settings["privacy"] = {"usageStatisticsEnabled": False}
    write(world.home / ".gemini/settings.json", json.dumps(settings))
    login = {"serverName": "default-api-key", "token": {"accessToken": KEY, "tokenType": "ApiKey"}}
    logins = json.dumps({"gemini-cli-api-key": {"default-api-key": json.dumps(login)}})
    write(world.home / ".gemini/gemini-credentials.json", world.call("node", "-e", _SAVE_KEY, logins)).chmod(0o600)
    (world.folder / "tmp").mkdir(exist_ok=True)  # It writes a report there for each error.
    world.env |= {"GOOGLE_GEMINI_BASE_URL": model.url, "TMPDIR": str(world.folder / "tmp")}
    world.env["GEMINI_FORCE_FILE_STORAGE"] = "true"  # Never the keychain of whoever runs the tests.


def trust(world, folder):
    """Over the protocol it does not ask."""


def distrust(world, folder):
    return None


def ask_permission(world, folder):
    return {"permissions": "ask"}


def thinking(request):
    return None


def guide(request):
    return request.new
