"""PythonQt's rules on top of PyQt5.

Module code sees only proxies, which expose exactly the members listed in `slicer-api.json`: a property hides its
getter, signals are named by their C++ signature, and arguments are positional.
"""

import functools
import inspect
import json
import sys
import traceback
from pathlib import Path
from types import FunctionType, MethodType, ModuleType

from PyQt5 import QtCore, QtGui, QtWidgets, sip

from Testing.harness import problems

FACTS = json.loads(Path(__file__).with_name("slicer-api.json").read_text(encoding="utf-8"))
CLASSES = FACTS["classes"]
VALUE_TYPES = (QtGui.QIcon, QtGui.QPixmap, QtCore.QUrl)
_stand_ins = {}


def stand_in(cls):
    """Register a PyQt class as the implementation of the Slicer, CTK or Qt class of the same name."""
    _stand_ins[cls.__name__] = cls
    return cls


def _implementation(name):
    found = _stand_ins.get(name) or getattr(QtWidgets, name, None) or getattr(QtCore, name, None)
    if found is None:
        raise NotImplementedError(f"The harness has no stand-in for {name}")
    return found


def _lineage(name):
    while name:
        yield CLASSES[name]
        name = CLASSES[name]["base"]


def _listed(class_name, section, name):
    return any(name in entry.get(section, ()) for entry in _lineage(class_name))


@functools.cache
def _property(class_name, name):
    if (class_name, name) == ("QTimer", "singleShot"):
        return None
    for entry in _lineage(class_name):
        if name in entry.get("properties", ()):
            return entry["properties"][name]
    return _property(class_name, "objectName") if name == "name" else None


def unwrap(value):
    """The PyQt object behind a proxy."""
    return value._target if isinstance(value, Proxy) else value


def wrap(value):
    """What PythonQt would hand to Python for this PyQt value."""
    if isinstance(value, list | tuple):
        return tuple(map(wrap, value))
    if isinstance(value, sip.simplewrapper):
        for cls in type(value).__mro__:
            if cls.__name__ in CLASSES:
                proxy = object.__new__(proxy_class(cls.__name__))
                proxy.__dict__["_target"] = value
                return proxy
    return value


def _convert(type_name, value):
    if type_name in ("int", "double"):
        numpy_float = isinstance(value, float) and type(value) is not float
        if value is None or isinstance(value, str) or (type_name == "int" and numpy_float):
            raise TypeError(f"{value!r} is no {type_name}")
        return int(value) if type_name == "int" else float(value)
    if type_name == "bool":
        return bool(value)
    return str(value) if type_name == "QString" else unwrap(value)


def _parameter_types(signature):
    inside = signature[signature.index("(") + 1 : signature.index(")")]
    return inside.split(",") if inside else []


def _real_member(target, class_name, name):
    if not hasattr(target, name):
        raise NotImplementedError(f"{class_name}.{name} exists in Slicer but not in the harness")
    return getattr(target, name)


def _method(target, class_name, name):
    """A callable that checks its arguments against the slot's signatures, where those are known."""
    signatures = [s for entry in _lineage(class_name) for s in entry.get("methods", {}).get(name, ())]
    unchecked = _listed(class_name, "wrappedMethods", name)

    def call(*arguments, **keywords):
        if keywords:
            raise ValueError(f"{class_name}.{name} takes no keyword arguments")
        member = _real_member(target, class_name, name)
        if unchecked:
            return wrap(member(*map(unwrap, arguments)))
        for signature in signatures:
            try:
                converted = [_convert(*pair) for pair in zip(_parameter_types(signature), arguments, strict=True)]
            except (TypeError, ValueError):
                continue
            return wrap(member(*converted))
        raise ValueError(f"{class_name}.{name}{signatures} cannot take {arguments}")

    return call


class Signal:
    def __init__(self, target, signature):
        self._signature = signature
        self._types = _parameter_types(signature)
        self._signal = getattr(target, signature.partition("(")[0])
        if self._types == ["QString"]:
            self._signal = self._signal[str]
        self._links = target.__dict__.setdefault("links", [])

    def connect(self, slot):
        count = len(self._types)
        if isinstance(slot, FunctionType | MethodType) and not slot.__code__.co_flags & inspect.CO_VARARGS:
            count = min(count, slot.__code__.co_argcount - isinstance(slot, MethodType))

        def deliver(*arguments):
            try:
                slot(*map(wrap, arguments[:count]))
            except Exception:  # noqa: BLE001 - PythonQt prints it and carries on.
                problems.report(traceback.format_exc())

        self._signal.connect(deliver)
        self._links.append((self._signature, slot, deliver))
        return True

    def disconnect(self, slot):
        for link in self._links:
            if link[:2] == (self._signature, slot):
                self._signal.disconnect(link[2])
                self._links.remove(link)
                return True
        return False


class ProxyType(type):
    def __getattr__(cls, name):
        """Enumerators and static methods."""
        enumerators = (values for entry in _lineage(cls.__name__) for values in entry.get("enums", {}).values())
        if any(name in values for values in enumerators):
            return _real_member(_implementation(cls.__name__), cls.__name__, name)
        if _listed(cls.__name__, "wrappedMethods", name):
            return _method(_implementation(cls.__name__), cls.__name__, name)
        raise AttributeError(f"{cls.__name__} has no attribute named '{name}'")


class Proxy:
    def __init__(self, *arguments):
        self.__dict__["_target"] = _implementation(self.className())(*map(unwrap, arguments))

    def className(self):
        return type(self).__name__

    def __bool__(self):
        return not sip.isdeleted(self._target)

    def __getattr__(self, name):
        class_name = self.className()
        if declared := _property(class_name, name):
            return wrap(_real_member(self._target, class_name, declared["read"])())
        signals = [s for entry in _lineage(class_name) for s in entry.get("signals", ()) if s.startswith(f"{name}(")]
        if signals:
            return Signal(self._target, max(signals, key=lambda signature: len(_parameter_types(signature))))
        if _listed(class_name, "methods", name) or _listed(class_name, "wrappedMethods", name):
            return _method(self._target, class_name, name)
        raise AttributeError(f"{class_name} has no attribute named '{name}'")

    def __setattr__(self, name, value):
        declared = _property(self.className(), name)
        if not declared or "write" not in declared:
            raise AttributeError(f"'{name}' is not a writable property of {self.className()}")
        try:
            converted = _convert(declared["type"], value)
        except TypeError as error:
            raise AttributeError(f"Property '{name}' does not accept {value!r}") from error
        _real_member(self._target, self.className(), declared["write"])(converted)

    def _signal(self, signature):
        if _listed(self.className(), "signals", signature):
            return Signal(self._target, signature)
        problems.report(f"{self.className()} has no signal '{signature}'")
        return None

    def connect(self, signature, slot):
        signal = self._signal(signature)
        return signal is not None and signal.connect(slot)

    def disconnect(self, signature, slot):
        signal = self._signal(signature)
        return signal is not None and signal.disconnect(slot)


@functools.cache
def proxy_class(name):
    base = CLASSES[name]["base"]
    return ProxyType(name, (proxy_class(base) if base else Proxy,), {})


def install(slicer):
    """Create the `qt` and `ctk` modules, and add the widget classes to `slicer`."""
    modules = {"qt": ModuleType("qt"), "ctk": ModuleType("ctk"), "slicer": slicer}
    for name, entry in CLASSES.items():
        setattr(modules[entry["module"]], name, proxy_class(name))
    for value_type in VALUE_TYPES:
        setattr(modules["qt"], value_type.__name__, value_type)
    sys.modules.update(modules)
