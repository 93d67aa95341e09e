"""Words for the characters that a vocabulary lacks, such as emoji."""

import unicodedata

import tokenizers


class Spellings(dict[int, str]):
    """A table for `str.translate`, which fills as characters come. Each is judged by itself.

    A character that would be the unknown token becomes its plain form if that is known, as for a
    bold or a full-width letter, and else its Unicode name. ASCII stays as it is.
    """

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        super().__init__((code, chr(code)) for code in range(128))
        self._backend = backend
        self._unknown = backend.token_to_id(getattr(backend.model, "unk_token", None) or "<unk>")

    def _knows(self, text: str) -> bool:
        return self._unknown not in self._backend.encode(text, add_special_tokens=False).ids

    def _spell(self, character: str) -> str:
        if self._knows(character):
            # WordPiece gives up on a whole word if it knows a character only at a word's start.
            swallows = self._knows("a") and not self._knows(f"a{character}")
            return f" {character}" if swallows else character
        name = unicodedata.name(character, f"{ord(character):x}").lower()
        if unicodedata.category(character) == "Cf" or "variation selector" in name:
            return ""
        if self._knows(plain := unicodedata.normalize("NFKC", character)):
            return plain
        return f" {name.removeprefix('cjk unified ideograph-').replace('-', ' ')} "

    def __missing__(self, code: int) -> str:
        return self.setdefault(code, self._spell(chr(code)))
