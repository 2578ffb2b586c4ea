"""Text: tokenizers, languages, words, sentences and markup."""
