"""Reading any model's attention from the operations of its own forward pass.

`tape` records them, `sites` finds each attention among them, and `reading` turns one into an
`AttentionLayer`, whose parts `lowering` has written in the few kinds of `steps`.
"""
