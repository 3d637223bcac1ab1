from weakref import WeakValueDictionary

from clcore.runtime.ledger import Stream

queues: WeakValueDictionary[int, Stream]
