"""Which provider a request goes to, and the kind of client that LiteLLM takes for it.

`shared_session=` would be simpler, but LiteLLM caches the client it builds round the session, and would then
use it for the site's own calls.
"""

import functools
from dataclasses import dataclass
from typing import Any

import httpx
import litellm
import openai
from litellm.llms.azure.common_utils import (
    BaseAzureLLM,
    default_azure_api_version,
    get_azure_credentials,
    has_explicit_azure_entra_credentials,
)
from litellm.llms.custom_httpx.http_handler import AsyncHTTPHandler
from litellm.llms.openai.common_utils import get_openai_credentials
from litellm.secret_managers.main import get_secret_bool, get_secret_str

from chat_stream.engine.model import ModelRequest
from chat_stream.llm import bridge

HANDLER_PROVIDERS = frozenset(
    {"anthropic", "azure_ai", "bedrock", "deepseek", "fireworks_ai", "gemini", "groq", "hosted_vllm"}
    | {"mistral", "openrouter", "together_ai", "vertex_ai", "xai"}
)
SDK_PROVIDERS = frozenset({"cerebras", "deepinfra", "litellm_proxy", "moonshot", "openai", "perplexity"})
FAST_PROVIDERS = HANDLER_PROVIDERS | SDK_PROVIDERS | {"azure"}
# LiteLLM passes these providers' deltas on unchanged, whatever came before them.
READ_AHEAD_PROVIDERS = frozenset(
    {"anthropic", "azure", "bedrock", "deepseek", "gemini", "mistral", "openai", "openrouter", "perplexity"}
    | {"vertex_ai", "xai"}
)
# These providers' models cannot read each other's signatures.
_SIGNED_BY_MODEL = frozenset(
    {"azure_ai", "bedrock", "databricks", "gemini", "litellm_proxy", "openrouter", "vertex_ai"}
)
_CONNECTION_OPTIONS = frozenset({"client", "shared_session", "ssl_verify"})
_REWRITING_OPTIONS = frozenset({"response_format", "merge_reasoning_content_in_choices"})


@dataclass(frozen=True, slots=True)
class Route:
    model: str
    provider: str
    origin: str
    """Replay data goes back only to the origin that it came from."""
    client: AsyncHTTPHandler | openai.AsyncOpenAI | None
    """None leaves the connection to LiteLLM."""
    reads_ahead: bool


class Router:
    def __init__(self, http: httpx.AsyncClient) -> None:
        self._http = http
        self._handler = AsyncHTTPHandler(client=http)
        self._lender = bridge.Lender(self._handler)
        self._sdk_client = functools.lru_cache(maxsize=64)(self._new_sdk_client)

    def route(self, request: ModelRequest) -> Route:
        options = request.options
        name, provider, key, base = litellm.get_llm_provider(
            litellm.model_alias_map.get(request.model, request.model),
            custom_llm_provider=options.get("custom_llm_provider"),
            api_base=options.get("base_url") or options.get("api_base"),
            api_key=options.get("api_key"),
        )
        client: AsyncHTTPHandler | openai.AsyncOpenAI | None = None
        if _CONNECTION_OPTIONS.isdisjoint(options) and litellm.aclient_session is None:
            if provider in HANDLER_PROVIDERS:
                client = self._handler
            elif provider in SDK_PROVIDERS:
                key = key or options.get("api_key")
                client = self._openai_style_client(provider, key, base, options.get("organization"))
            elif provider == "azure":
                client = self._azure_client(name, base, options)
        origin = f"{provider}/{name}" if provider in _SIGNED_BY_MODEL else provider
        bridged = bridge.bridged_name(request, provider, name) if provider in FAST_PROVIDERS else None
        if bridged and client:
            self._lender.install()
        rewritten = litellm.post_call_rules or not _REWRITING_OPTIONS.isdisjoint(options)
        return Route(
            model=bridged or request.model,
            provider=provider,
            origin=origin + bridge.ORIGIN if bridged else origin,
            client=client,
            reads_ahead=provider in READ_AHEAD_PROVIDERS and not rewritten,
        )

    def _openai_style_client(
        self, provider: str, key: str | None, base: str | None, organization: str | None
    ) -> AsyncHTTPHandler | openai.AsyncOpenAI | None:
        if get_secret_bool("EXPERIMENTAL_OPENAI_BASE_LLM_HTTP_HANDLER"):
            return self._handler
        if provider == "openai":
            base, key, organization = get_openai_credentials(base, key, organization)
        # Without a plain key LiteLLM has other ways to sign in, or the right error to raise.
        return self._sdk_client(key, base, organization) if key and base else None

    def _azure_client(
        self, name: str, base: str | None, options: dict[str, Any]
    ) -> openai.AsyncOpenAI | None:
        """LiteLLM's own client, which knows Azure's ways to sign in, on our connection."""
        base, key, _ = get_azure_credentials(base, options.get("api_key"), litellm_params=options)
        # LiteLLM does more for Cloudflare's gateway, and for a key that is given beside other credentials.
        signs_in_twice = options.get("api_key") and has_explicit_azure_entra_credentials(options)
        if not base or "gateway.ai.cloudflare.com" in base or signs_in_twice:
            return None
        version = options.get("api_version") or litellm.api_version
        version = version or default_azure_api_version(base, get_secret_str("AZURE_API_VERSION"))
        version = BaseAzureLLM.chat_client_api_version(base, version)
        try:
            theirs: Any = BaseAzureLLM().get_azure_openai_client(
                key, base, version, litellm_params={**options, "max_retries": 0}, _is_async=True, model=name
            )
        except openai.OpenAIError:  # The call itself will raise the right error.
            return None
        ours: openai.AsyncOpenAI = theirs.copy(http_client=self._http)
        return ours

    def _new_sdk_client(self, key: str, base: str, organization: str | None) -> openai.AsyncOpenAI:
        http: Any = self._http  # The SDK takes httpx clients, but is annotated for httpx2 only.
        return openai.AsyncOpenAI(
            api_key=key, base_url=base, organization=organization, http_client=http, max_retries=0
        )
