"""Unlocks a running gnome-keyring as its prompt would. Takes the collection and its password."""

import sys

from gi.repository import Gio, GLib

collection, password = sys.argv[1:]
bus = Gio.bus_get_sync(Gio.BusType.SESSION)


def call(interface, method, signature, *arguments):
    service = "org.freedesktop.secrets", "/org/freedesktop/secrets"
    parameters = GLib.Variant(signature, arguments)
    return bus.call_sync(
        *service, interface, method, parameters, None, Gio.DBusCallFlags.NONE, -1
    )


# A session lasts only as long as its connection, so `busctl` cannot make these two calls.
_, session = call(
    "org.freedesktop.Secret.Service",
    "OpenSession",
    "(sv)",
    "plain",
    GLib.Variant("s", ""),
)
secret = session, b"", password.encode(), "text/plain"
keyring = "org.gnome.keyring.InternalUnsupportedGuiltRiddenInterface"
call(keyring, "UnlockWithMasterPassword", "(o(oayays))", collection, secret)
