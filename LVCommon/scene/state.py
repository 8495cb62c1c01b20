"""A module's settings and node references, kept in the scene so that they are saved and closed with it."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import slicer

from LVCommon.files.versions import check_version

FORMAT_VERSION = 2
"""Version 1 lacks some settings and columns, which then take their defaults."""
_VERSION_KEY = "formatVersion"


class State:
    """The singleton parameter node of one module.

    Settings are read and written as ``state[key]`` and stored as JSON; `defaults` lists every key. Nodes are referred
    to by role, and a deleted node simply drops out of its role.
    """

    def __init__(self, module_name: str, defaults: Mapping[str, Any]) -> None:
        self.module_name = module_name
        self._defaults = defaults

    def exists(self) -> bool:
        """Whether the scene has the parameter node yet."""
        return slicer.mrmlScene.GetSingletonNode(self.module_name, "vtkMRMLScriptedModuleNode") is not None

    @property
    def parameter_node(self) -> Any:
        """The ``vtkMRMLScriptedModuleNode``, created on first use. Closing the scene empties it but keeps it."""
        node = slicer.mrmlScene.GetSingletonNode(self.module_name, "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag(self.module_name)
            node.SetName(self.module_name)
            node.SetModuleName(self.module_name)
            slicer.mrmlScene.AddNode(node)
        return node

    def __getitem__(self, key: str) -> Any:
        default, node = self._defaults[key], self.parameter_node
        if not node.GetParameter(key):
            return json.loads(json.dumps(default))
        check_version("This scene", json.loads(node.GetParameter(_VERSION_KEY) or "null"), FORMAT_VERSION)
        return json.loads(node.GetParameter(key))

    def __setitem__(self, key: str, value: Any) -> None:
        if key not in self._defaults:
            raise KeyError(f"{self.module_name} has no setting {key!r}. It has: {', '.join(self._defaults)}")
        with slicer.util.NodeModify(self.parameter_node) as node:
            node.SetParameter(_VERSION_KEY, str(FORMAT_VERSION))
            node.SetParameter(key, json.dumps(value, default=lambda array: array.tolist()))

    def update(self, settings: Mapping[str, Any]) -> None:
        """Write several settings."""
        for key, value in settings.items():
            self[key] = value

    def clear(self) -> None:
        """Restore the defaults and empty every role. No node is removed."""
        with slicer.util.NodeModify(self.parameter_node) as owner:
            owner.UnsetAllParameters()
            owner.RemoveNodeReferenceIDs(None)

    def node(self, role: str) -> Any:
        """The node in this role, or None."""
        return self.parameter_node.GetNodeReference(role)

    def set_node(self, role: str, node: Any) -> None:
        """Put a node, or None, in this role."""
        self.set_nodes(role, [node] if node else [])

    def nodes(self, role: str) -> list[Any]:
        """All the nodes in this role, in order."""
        owner = self.parameter_node
        found = (owner.GetNthNodeReference(role, index) for index in range(owner.GetNumberOfNodeReferences(role)))
        return [node for node in found if node]

    def set_nodes(self, role: str, nodes: Iterable[Any]) -> None:
        """Replace the nodes in this role."""
        with slicer.util.NodeModify(self.parameter_node) as owner:
            owner.RemoveNodeReferenceIDs(role)
            for node in nodes:
                owner.AddNodeReferenceID(role, node.GetID())
            owner.Modified()

    def roles(self, *under: str) -> list[str]:
        """Every role that holds a node; or of those, the given ones and those under them, as "plot/table" is."""
        owner, starts = self.parameter_node, tuple(f"{role}/" for role in under) or ""
        every = map(owner.GetNthNodeReferenceRole, range(owner.GetNumberOfNodeReferenceRoles()))
        return [role for role in every if f"{role}/".startswith(starts) and self.nodes(role)]

    def nodes_under(self, *roles: str) -> list[Any]:
        """The nodes in these roles and in those under them."""
        return [node for role in self.roles(*roles) for node in self.nodes(role)] if roles else []

    def snapshot(self) -> Callable[[], None]:
        """A function that puts the settings and roles back as they are now."""
        before = slicer.vtkMRMLScriptedModuleNode()
        before.CopyContent(self.parameter_node)
        roles = {role: self.nodes(role) for role in self.roles()}

        def restore() -> None:
            self.parameter_node.CopyContent(before)
            for role in {*roles, *self.roles()}:
                self.set_nodes(role, [node for node in roles.get(role, []) if node.GetScene()])

        return restore

    @contextmanager
    def all_or_nothing(self) -> Iterator[None]:
        """If the block raises, remove the nodes that it added and restore the settings and roles.

        Changes inside older nodes are not undone, so compute first and update those last.
        """
        restore = self.snapshot()
        known = set(slicer.mrmlScene.GetNodes())
        try:
            yield
        except BaseException:
            for node in reversed(list(slicer.mrmlScene.GetNodes())):
                if node not in known and node.GetScene() and not node.GetSingletonTag():
                    slicer.mrmlScene.RemoveNode(node)
            restore()
            raise
