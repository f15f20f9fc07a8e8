# Temporal's dynamic configuration. The server does not start without this file, and Dispatch needs nothing in it.
{}
