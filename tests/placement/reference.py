"""kube-scheduler's filters, one node at a time and with no cache or index."""

from collections import Counter

from bayplan.model.node import Effect, Taint, blocking_taint
from bayplan.model.selectors import matches

CORDON = Taint("node.kubernetes.io/unschedulable", "", Effect.NO_SCHEDULE)


class Reference:
    def __init__(self):
        self.nodes = {}
        self.namespaces = {}
        self.placed = []  # each pod with the name of its node

    def feasible(self, pod):
        filters = (self.suits, self.has_room, self.has_ports, self.spreads, self.is_near, self.is_apart)
        return [name for name, node in sorted(self.nodes.items()) if all(passes(pod, node) for passes in filters)]

    def present(self):
        return [(pod, self.nodes[name]) for pod, name in self.placed if name in self.nodes]

    def suits(self, pod, node):
        taints = (*node.taints, CORDON) if node.cordoned else node.taints
        return not blocking_taint(taints, pod.shape.tolerations) and self.selects_node(pod.shape, node)

    def selects_node(self, shape, node):
        return set(shape.node_selector) <= node.labels.items() and (
            shape.node_terms is None
            or any(
                matches(term.labels, node.labels) and matches(term.names, {"metadata.name": node.name})
                for term in shape.node_terms
                if term.labels or term.names
            )
        )

    def has_room(self, pod, node):
        free = Counter(dict(node.allocatable))
        for other, there in self.present():
            if there is node:
                free.subtract(dict(other.shape.requests), pods=1)
        return free["pods"] > 0 and all(amount <= free[name] for name, amount in pod.shape.requests if amount)

    def has_ports(self, pod, node):
        return not any(
            (mine.port, mine.protocol) == (theirs.port, theirs.protocol)
            and (mine.address == theirs.address or "0.0.0.0" in (mine.address, theirs.address))
            for other, there in self.present()
            if there is node
            for theirs in other.shape.ports
            for mine in pod.shape.ports
        )

    def spreads(self, pod, node):
        rules = [rule for rule in pod.shape.spread if rule.required]
        for rule in rules:
            if rule.topology_key not in node.labels:
                return False
            counts = Counter()
            for there in self.nodes.values():
                if (
                    all(each.topology_key in there.labels for each in rules)
                    and (not rule.honours_affinity or self.selects_node(pod.shape, there))
                    and not (rule.honours_taints and blocking_taint(there.taints, pod.shape.tolerations))
                ):
                    counts[there.labels[rule.topology_key]] += sum(
                        name == there.name and other.namespace == pod.namespace and not other.terminating
                        for other, name in self.placed
                        if rule.selector and matches(rule.selector, other.labels)
                    )
            fewest = min(counts.values()) if len(counts) >= rule.min_domains else 0
            if counts[node.labels[rule.topology_key]] + matches(rule.selector, pod.labels) - fewest > rule.max_skew:
                return False
        return True

    def is_near(self, pod, node):
        terms = pod.shape.affinity
        if not all(term.topology_key in node.labels for term in terms):
            return False
        friends = [there for other, there in self.present() if all(self.seeks(term, other) for term in terms)]
        if all(any(together(term, node, there) for there in friends) for term in terms):
            return True
        first = not any(term.topology_key in there.labels for term in terms for there in friends)
        return first and all(self.seeks(term, pod) for term in terms)

    def is_apart(self, pod, node):
        return not any(
            any(self.seeks(term, other) and together(term, node, there) for term in pod.shape.anti_affinity)
            or any(self.selects(term, pod) and together(term, node, there) for term in other.shape.anti_affinity)
            for other, there in self.present()
        )

    def selects(self, term, pod):
        labels = self.namespaces.get(pod.namespace, {}) | {"kubernetes.io/metadata.name": pod.namespace}
        in_scope = pod.namespace in term.namespaces or matches(term.namespace_selector, labels)
        return in_scope and matches(term.selector, pod.labels)

    def seeks(self, term, pod):
        """`selects`, for a term of the pod that is being placed."""
        everywhere = matches(term.namespace_selector, {})
        return matches(term.selector, pod.labels) if everywhere else self.selects(term, pod)


def together(term, one, other):
    return term.topology_key in one.labels and one.labels[term.topology_key] == other.labels.get(term.topology_key)


def ranked(cluster, pod):
    return [node for tier in cluster.tiers(pod) for node in tier]
