"""The needs of a lab's hosts, for its notices."""

from dataclasses import dataclass, field

from lab.topology import remote_projects
from observe.model import Need, Place


@dataclass
class HostNeeds:
    needs: dict[str, Need] = field(default_factory=dict)
    sent_by_host: set[str] = field(default_factory=set)
    """The keys of those that the host's own settings send to a phone or a chat."""
    unseen: set[str] = field(default_factory=set)
    """The keys of those that stood when their link was lost, and so may still stand."""


def host_needs(place: Place) -> HostNeeds:
    """Collect the needs of a lab's hosts. A lost link is news only once an attempt to connect again has failed."""
    found, projects = HostNeeds(), remote_projects(place.root) if place.lab == place.root else []
    if not projects:
        return found
    from observe.mirrors import mirror

    mirrors = mirror.read_mirrors(place.root, list({str(project.host) for project in projects}))
    for host, each in mirrors.items():
        need = mirror.host_need(place, host, each)
        if each.state == "down":
            found.needs[need.key] = need
        elif each.state == "connecting":
            found.unseen.add(need.key)
    for project in projects:
        each = mirrors[str(project.host)]
        pushed = each.projects.get(project.id)
        needs = mirror.shown(place.root, project, each, pushed.status).needs if pushed else ()
        if each.state != "up":
            found.unseen.update(need.key for need in needs)
        elif pushed:
            found.needs |= {need.key: need for need in needs}
            found.sent_by_host.update(need.key for need in needs if pushed.notifies)
    return found
