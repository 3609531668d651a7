"""What chat commands, the command line and any other front end share.

A service is a plain function that takes the `Engine` and a `Viewer`. It checks the viewer's rights, reads only what is
in their scope and may be shown to them, and returns data for the front end to word. It refuses with a `CoterieError`.
`maintenance` and `delivery` take no viewer, since they return nothing that anyone has said, and `api_conversations`
takes the author of the request.
"""
