"""Errors whose message is meant for the user.

AgristreamError
├── FileError      a whole file cannot be read or written
├── RequestError   what is asked for makes no sense
├── ServiceError   Kafka, PostgreSQL or a local server is out of reach or in the wrong state
│   ├── Unreachable    a server does not answer, which may pass
│   └── LogMismatch    Kafka's log no longer continues what PostgreSQL has applied
└── ModelError     a model cannot be found, loaded or placed on the device
    └── TooLittleData  training is skipped
"""


class AgristreamError(Exception):
    pass


class FileError(AgristreamError):
    pass


class RequestError(AgristreamError):
    pass


class ServiceError(AgristreamError):
    pass


class Unreachable(ServiceError):
    pass


class LogMismatch(ServiceError):
    pass


class ModelError(AgristreamError):
    pass


class TooLittleData(ModelError):
    pass


class MissingPackage(ModelError):
    """An optional one."""
