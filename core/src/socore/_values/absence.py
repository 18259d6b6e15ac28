"""The ways to say that there is no value."""

import re

_NOTHING = re.compile(
    r"|n ?[/.]? ?[ad]|n/[sk]|none|null|nil|nan|nothing|undefined|unknown|unspecified|unavailable|missing"
    r"|empty|blank|tb[adc]|to be (?:announced|confirmed|decided|determined)"
    r"|(?:not|none)(?: yet)? (?:applicable|available|found|given|known|listed|mentioned|present|provided|set"
    r"|specified|stated)|no (?:data|date|information|value)(?: available| given| provided)?"
    r"|k\. ?a|keine?|keine angaben?|unbekannt|entfällt|nicht (?:angegeben|bekannt|verfügbar|vorhanden)"
    r"|aucune?|inconnue?|néant|sans objet|non (?:disponible|précisée?|renseignée?|spécifiée?)"
    r"|ningun[oa]|desconocid[oa]|sin datos|no (?:aplica|disponible|especificad[oa])"
    r"|nessun[oa]|sconosciut[oa]|non (?:disponibile|specificat[oa])"
    r"|nenhuma?|desconhecid[oa]|não (?:disponível|especificad[oa]|informad[oa]|se aplica)"
    r"|geen|onbekend|n\.?v\.?t|okänd|saknas|brak|brak danych|nie dotyczy|bilinmiyor|belirtilmemiş|tidak ada"
    r"|н/д|нет данных|неизвестно|не указан[ао]?|غير (?:معروف|متوفر|محدد)|لا يوجد|לא ידוע|अज्ञात|उपलब्ध नहीं"  # noqa: RUF001
    r"|无|無|暂无|未知|不详|不适用|未提供|不明|未定|なし|該当なし|없음|해당 ?없음|미정|알 수 없음"
)
_MARKS = " -\u2013\u2014_.?!()[]<>\u3002"


def means_nothing(text: str) -> bool:
    """Whether the text stands for a missing value, as "N/A" and "not specified" do."""
    return bool(_NOTHING.fullmatch(" ".join(text.casefold().replace("_", " ").split()).strip(_MARKS)))
