"""What each platform's terms allow. They are declared here, not by a gateway, so that they hold while it is offline."""

from dataclasses import dataclass

from config.schema import Settings


@dataclass(frozen=True)
class PlatformPolicy:
    """What may be done with the messages of one platform's users."""

    may_profile: bool = True
    """Whether agents may keep a profile and form a view of a person who has not asked for that."""
    may_train: bool = True
    """Whether a LoRA may be trained on them without the platform's permission."""


_POLICIES = {"discord": PlatformPolicy(may_profile=False, may_train=False)}


def policy_of(gateway: str) -> PlatformPolicy:
    """Return the policy of the gateway with that name."""
    return _POLICIES.get(gateway, PlatformPolicy())


def barred_from_training(settings: Settings) -> list[str]:
    """Return the gateways whose messages no LoRA may learn from."""
    permitted = ["discord"] if settings.discord and settings.discord.training_permission else []
    return [name for name, policy in _POLICIES.items() if not policy.may_train and name not in permitted]
