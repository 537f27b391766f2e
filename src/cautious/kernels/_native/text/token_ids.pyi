from ..._reference.text.token_ids import token_ids as token_ids
