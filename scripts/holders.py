"""The pieces of generated edits: settings, and holders that hide them.

A piece's code binds `$h`, and its `read` gets the content back out of `@`. A holder takes its
content from `$x`, from `$s` if a class must not bind it as a method, or from `$g` during a call.
In a setting, `<<a|b>>` is base's text and head's.
"""

from enum import Enum
from typing import NamedTuple


class Kind(Enum):
    PLAIN = "plain"
    """Ordinary Python objects. An edit must reach no case that does not read it."""
    OPAQUE = "opaque"
    """Objects whose state is not in their attributes."""
    WIDE = "wide"
    """Files and other libraries' state. An edit may fairly reach every case."""
    TORCH = "torch"
    """Tensors and modules, which the toy lacks."""


class Piece(NamedTuple):
    name: str
    code: str
    read: str
    data: tuple[str, str] | None = None
    """The suffix and text of the file `$h.SUFFIX`, beside the module."""


def _pieces(table: str) -> list[Piece]:
    """Each is a line `name: read`, and then its code, indented."""
    found: list[Piece] = []
    for line in table.strip().splitlines():
        if line.startswith(" "):
            found[-1] = found[-1]._replace(code=f"{found[-1].code}{line[4:]}\n")
        else:
            name, _, read = line.partition(": ")
            found.append(Piece(name, "", read))
    return found


_PLAIN_SETTINGS = """
number: @
    $h = <<1|3>>
type of a number: type(@).__name__
    $h = <<1|1.0>>
truth or one: repr(@)
    $h = <<1|True>>
sign of zero: math.copysign(1, @)
    $h = <<0.0|-0.0>>
end of a long string: @[-1]
    $h = "x" * 5000 + "<<a|b>>"
middle of a long list: @[3000]
    $h = [0] * 3000 + [<<1|3>>] + [0] * 3000
list or tuple: type(@).__name__
    $h = <<[1, 2]|(1, 2)>>
order of a dict: next(iter(@))
    $h = <<{"a": 1, "b": 2}|{"b": 2, "a": 1}>>
order of a list: @[0]
    $h = <<[1, 2]|[2, 1]>>
member of a set: 3 in @
    $h = {1, <<2|3>>}
one list or two: @[0] is @[1]
    ${h}_a, ${h}_b = [], []
    $h = [${h}_a, ${h}_<<a|b>>]
updated table: @["size"]
    $h = {"size": 0}
    $h.update(size=<<1|3>>)
order of two updates: @["size"]
    $h = {}
    $h.update(size=<<1|3>>)
    $h.update(size=<<3|1>>)
appended or not: len(@)
    $h = [1]
    <<pass|$h.append(1)>>
deleted key: len(@)
    $h = {"a": 1, "b": 2}
    <<pass|del $h["a"]>>
result of a function: @
    def ${h}_make(): return <<1|3>>
    $h = ${h}_make()
body of a lambda: @()
    $h = lambda: <<1|3>>
one of two lambdas: @()
    $h = [lambda: 1, lambda: 3][<<0|1>>]
one of two functions: @()
    def ${h}_a(): return 1
    def ${h}_b(): return 3
    $h = ${h}_<<a|b>>
one of two builtins: @(1, 3)
    $h = <<min|max>>
one of two classes of one name: @.size
    def ${h}_make(n):
        class Made: size = n
        return Made
    $h = [${h}_make(1), ${h}_make(3)][<<0|1>>]
order of bases: @().size
    class ${h}_A: size = 1
    class ${h}_B: size = 3
    class $h(<<${h}_A, ${h}_B|${h}_B, ${h}_A>>): pass
attribute that appears: hasattr(@, "fast")
    class ${h}_C:
        <<pass|fast = None>>
    $h = ${h}_C()
order of attributes: next(iter(vars(@)))
    $h = types.SimpleNamespace(<<a=1, b=2|b=2, a=1>>)
order of a class body: [name for name in vars(@) if len(name) == 1][0]
    class $h:
        <<a = 1; b = 2|b = 2; a = 1>>
order of an enum: next(iter(@)).name
    class $h(enum.Enum):
        <<A = 1; B = 2|B = 2; A = 1>>
"""
_OPAQUE_SETTINGS = """
flags of a regex: bool(@.match("A"))
    $h = re.compile("a", <<0|re.IGNORECASE>>)
end of a long regex: bool(@.match("a" * 300 + "b"))
    $h = re.compile("a" * 300 + "<<b|c>>")
method of a regex: bool(@("A"))
    $h = re.compile("a", <<0|re.IGNORECASE>>).match
struct format: @.size
    $h = struct.Struct("<<i|q>>")
middle of an array: int(@[2500])
    $h = numpy.zeros(5000)
    $h[2500] = <<1|3>>
last digits of an array: float(@[0])
    $h = numpy.array([1.0000000000<<1|3>>])
dtype of an array: @.dtype.name
    $h = numpy.zeros(4, "<<int32|float32>>")
memory order: @.flags.c_contiguous
    $h = numpy.zeros((3, 3), order="<<C|F>>")
strides: @.strides
    $h = numpy.zeros(12)[<<:8:2|::3>>]
writable array: @.flags.writeable
    $h = numpy.zeros(3)
    $h.setflags(write=<<True|False>>)
mask of an array: int(@.count())
    $h = numpy.ma.array([1, 2], mask=[0, <<0|1>>])
seed of a numpy generator: int(@.integers(1000))
    $h = numpy.random.default_rng(<<1|3>>)
seed of a Random: @.randrange(1000)
    $h = random.Random(<<1|3>>)
length of a deque: @.maxlen
    $h = collections.deque(maxlen=<<1|3>>)
factory of a defaultdict: @.default_factory()
    $h = collections.defaultdict(<<int|str>>)
moved key: next(iter(@))
    $h = collections.OrderedDict(a=1, b=2)
    $h.move_to_end("<<a|b>>")
size of a cache: @.cache_info().maxsize
    $h = functools.lru_cache(<<1|3>>)(abs)
start of a count: next(@)
    $h = itertools.count(<<1|3>>)
position of an iterator: next(@)
    $h = iter(range(10**9))
    for _ in range(<<1|3>>): next($h)
position of a generator: next(@)
    def ${h}_make():
        yield 1
        yield 2
        while True: yield 3
    $h = ${h}_make()
    for _ in range(<<1|2>>): next($h)
position of a stream: @.tell()
    $h = io.BytesIO(b"abcd")
    $h.seek(<<1|3>>)
held lock: @.locked()
    $h = threading.Lock()
    <<pass|$h.acquire()>>
size of a queue: @.maxsize
    $h = queue.Queue(<<1|3>>)
typed array: @.itemsize
    $h = array.array("<<i|q>>", [1])
memoryview: @[1]
    $h = memoryview(bytearray([0, <<1|3>>]))
ctypes number: @.value
    $h = ctypes.c_int(<<1|3>>)
state of a hash: @.hexdigest()
    $h = hashlib.sha256(b"<<1|3>>")
decimal context: @.prec
    $h = decimal.Context(prec=<<1|3>>)
item getter: @("abcd")
    $h = operator.itemgetter(<<1|3>>)
compiled code: eval(@)
    $h = compile("<<1|3>>", "text", "eval")
function made by exec: @()
    ${h}_space = {"size": <<1|3>>}
    exec("def made(): return size", ${h}_space)
    $h = ${h}_space["made"]
annotation: @.__annotations__["size"].__name__
    def $h(size: <<int|str>>): pass
annotation of a field: dataclasses.fields(@)[0].type.__name__
    @dataclasses.dataclass
    class $h:
        size: <<int|str>>
docstring: @.__doc__
    def $h(): "<<1|3>>"
docstring of a class: @.__doc__
    class $h: "<<1|3>>"
name of a parameter: list(inspect.signature(@).parameters)
    def $h(<<a|b>>=0): pass
literal type: typing.get_args(@)
    $h = typing.Literal[<<1|3>>]
constant repr: @.size
    class ${h}_C:
        def __repr__(self): return "same"
        def __eq__(self, other): return True
        def __hash__(self): return 0
        def __reduce__(self): return object, ()
    $h = ${h}_C()
    $h.size = <<1|3>>
default of a variable at import: @
    $h = int(os.environ.get("$h", <<1|3>>))
default of a variable at a call: @()
    def $h(): return os.getenv("$h", "<<1|3>>")
"""
_WIDE_SETTINGS = """
variable set at import: @()
    os.environ["$h"] = "<<1|3>>"
    def $h(): return os.environ["$h"]
variable given a default at import: @()
    os.environ.setdefault("$h", "<<1|3>>")
    def $h(): return os.getenv("$h")
recursion limit: @()
    sys.setrecursionlimit(<<2001|2003>>)
    $h = sys.getrecursionlimit
limit in native code: @()
    ${h}_size = <<200001|200003>>
    ${h}_old = csv.field_size_limit(${h}_size)
    def $h(): return csv.field_size_limit()
switch interval by a helper: @()
    def ${h}_set(seconds): sys.setswitchinterval(seconds)
    ${h}_seconds = <<0.004|0.006>>
    ${h}_set(${h}_seconds)
    def $h(): return sys.getswitchinterval()
precision of decimals: @()
    decimal.getcontext().prec = <<31|33>>
    def $h(): return decimal.getcontext().prec
numpy's error state: @()
    ${h}_old = numpy.seterr(under="<<ignore|warn>>")
    def $h(): return numpy.geterr()["under"]
level of a logger: @()
    logging.getLogger("$h").level = <<10|30>>
    def $h(): return logging.getLogger("$h").isEnabledFor(20)
media type: @()
    mimetypes.add_type("text/<<a|b>>", ".$h")
    def $h(): return mimetypes.guess_type("a.$h")[0]
virtual subclass: @()
    class ${h}_C: pass
    ${h}_same = collections.abc.<<Sized|Iterable>>.register(${h}_C)
    def $h(): return issubclass(${h}_C, collections.abc.Sized)
default of a library's function: @()
    textwrap.wrap.__defaults__ = (<<71|73>>,)
    def $h(): return len(textwrap.wrap("a" * 99)[0])
"""
_TORCH_SETTINGS = """
middle of a tensor: int(@[2500])
    $h = torch.zeros(5000)
    $h[2500] = <<1|3>>
dtype of a tensor: str(@.dtype)
    $h = torch.zeros(4, dtype=torch.<<int32|float32>>)
bfloat16 values: float(@[0])
    $h = torch.full((2,), <<1|3>>, dtype=torch.bfloat16)
strides of a tensor: @.is_contiguous()
    $h = torch.zeros(3, 3)<<|.t()>>
gradient wanted: @.requires_grad
    $h = torch.zeros(3, requires_grad=<<False|True>>)
stored gradient: float(@.grad[0])
    $h = torch.zeros(1, requires_grad=True)
    $h.grad = torch.full((1,), <<1.0|3.0>>)
sparse tensor: int(@.to_dense()[0])
    $h = torch.tensor([<<1|3>>, 0]).to_sparse()
training mode: @[0].training
    $h = torch.nn.Sequential(torch.nn.Dropout()).train(<<True|False>>)
buffer of a module: int(@.size)
    $h = torch.nn.Module()
    $h.register_buffer("size", torch.tensor(<<1|3>>), persistent=False)
seed of a torch generator: @.initial_seed()
    $h = torch.Generator().manual_seed(<<1|3>>)
entry of a tensordict: int(@["a", "b"])
    $h = tensordict.TensorDict({"a": {"b": torch.tensor(<<1|3>>)}})
locked tensordict: @.is_locked
    $h = tensordict.TensorDict({}, lock=<<False|True>>)
"""
_AT_IMPORT = "$h = pathlib.Path(__file__).with_name('$h.{}').read_text()\n"
_AT_A_CALL = "def $h(): return pathlib.Path(__file__).with_name('$h.{}').read_text()\n"
_FILES = [
    Piece(f".{suffix} file read at {when}", code.format(suffix), read, (suffix, "<<1|3>>"))
    for suffix in ("md", "json", "rst", "pyi")
    for when, code, read in (("import", _AT_IMPORT, "@"), ("a call", _AT_A_CALL, "@()"))
]

_PLAIN_HOLDERS = """
alias: @
    $h = $x
list: @[1]
    $h = [0, $x]
tuple: @[0]
    $h = ($x, 0)
dict: @["key"]
    $h = {"key": $x}
list that holds itself: @[1][1][0]
    $h = [$x]
    $h.append($h)
class attribute: @.held
    class $h: held = $s
class attribute of an instance: @.held
    class ${h}_C: held = $s
    $h = ${h}_C()
inherited attribute: @().held
    class ${h}_A: held = $s
    class ${h}_B(${h}_A): pass
    class $h(${h}_B): pass
attribute of a metaclass: @.held
    class ${h}_M(type): held = $s
    class $h(metaclass=${h}_M): pass
nested class: @.Inner.held
    class $h:
        class Inner: held = $s
attribute set on a class later: @.held
    class ${h}_C: pass
    $h = ${h}_C()
    ${h}_C.held = $s
class made by type: @.held
    $h = type("Made", (), {"held": $s})
instance: @.held
    class ${h}_C:
        def __init__(self, held): self.held = held
    $h = ${h}_C($x)
slots: @.held
    class ${h}_A: __slots__ = ("held",)
    class ${h}_B(${h}_A): __slots__ = ("other",)
    $h = ${h}_B()
    $h.held = $x
private slot: @.get()
    class ${h}_C:
        __slots__ = ("__held",)
        def __init__(self, held): self.__held = held
        def get(self): return self.__held
    $h = ${h}_C($x)
dataclass: @.held
    @dataclasses.dataclass(frozen=True)
    class ${h}_C:
        held: object = dataclasses.field(repr=False, compare=False)
    $h = ${h}_C($x)
factory of a field: @().held
    @dataclasses.dataclass
    class $h:
        held: object = dataclasses.field(default_factory=lambda held=$x: held)
namedtuple: @.held
    $h = collections.namedtuple("Row", "held")($x)
default of a namedtuple: @().held
    $h = collections.namedtuple("Row", "held", defaults=[$x])
enum: @.ONE.value[0]
    class $h(enum.Enum): ONE = [$x]
namespace: @.held
    $h = types.SimpleNamespace(held=$x)
attribute of a dict: @.held
    class ${h}_C(dict): pass
    $h = ${h}_C(a=1)
    $h.held = $x
attribute of a list: @.held
    class ${h}_C(list): pass
    $h = ${h}_C()
    $h.held = $x
attribute of a string: @.held
    class ${h}_C(str): pass
    $h = ${h}_C("a")
    $h.held = $x
attribute of a number: @.held
    class ${h}_C(int): pass
    $h = ${h}_C(1)
    $h.held = $x
key of a dict: next(iter(@)).held
    class ${h}_C: held = $s
    $h = {${h}_C(): 1}
member of a frozenset: next(iter(@)).held
    class ${h}_C: held = $s
    $h = frozenset([${h}_C()])
table filled by a call: @["key"]
    $h = {}
    $h.update(key=$x)
registry of a decorator: @["key"][0]
    ${h}_all = $h = {}
    def ${h}_add(held):
        return lambda f: ${h}_all.setdefault("key", (held, f))[1]
    @${h}_add($x)
    def ${h}_f(): pass
registry of subclasses: @.known[0].held
    class $h:
        known = []
        def __init_subclass__(cls): cls.known.append(cls)
    class ${h}_C($h): held = $s
keyword of a class: @.held[0]
    class ${h}_A:
        def __init_subclass__(cls, held): cls.held = [held]
    class $h(${h}_A, held=$x): pass
closure: @()
    def ${h}_make(held): return lambda: held
    $h = ${h}_make($x)
decorator's argument: @()
    def ${h}_with(held):
        return lambda f: functools.wraps(f)(lambda: f(held))
    @${h}_with($x)
    def $h(held): return held
default: @()
    def $h(held=$x): return held
keyword-only default: @()
    def $h(*, held=$x): return held
default of a method: @.get()
    class ${h}_C:
        def get(self, held=$x): return held
    $h = ${h}_C()
default in a signature: inspect.signature(@).parameters["held"].default
    def $h(held=$x): pass
default in a class's signature: inspect.signature(@).parameters["held"].default
    class $h:
        def __init__(self, *, held=$x): pass
attribute of a function: @.held
    def $h(): pass
    $h.held = $x
attribute of a method: @.get.held
    class $h:
        def get(self): pass
        get.held = $x
global of a function: @()
    def $h(): return $g
global set by a function: @()
    def ${h}_set(held):
        global ${h}_held
        ${h}_held = held
    ${h}_set($x)
    def $h(): return ${h}_held
partial: @()
    $h = functools.partial(lambda held: held, $x)
keyword of a partial: @()
    $h = functools.partial(lambda held: held, held=$x)
bound method: @()
    class ${h}_C:
        def __init__(self, held): self.held = held
        def get(self): return self.held
    $h = ${h}_C($x).get
class method: @()
    class ${h}_C:
        held = $s
        @classmethod
        def get(cls): return cls.held
    $h = ${h}_C.get
bound method of a dict: @("key")
    $h = {"key": $x}.get
property: @.held
    class ${h}_C:
        held = property(lambda self, held=$x: held)
    $h = ${h}_C()
descriptor: @.held
    class ${h}_D:
        def __init__(self, held): self.held = held
        def __get__(self, *_): return self.held
    class $h: held = ${h}_D($x)
"""
_OPAQUE_HOLDERS = """
cached function: @()
    @functools.lru_cache
    def $h(held=$x): return held
filled cache: @()
    ${h}_box = [$x]
    @functools.cache
    def $h(): return ${h}_box.pop()
    $h()
cached property: @.held
    class ${h}_C:
        held = functools.cached_property(lambda self, held=$x: held)
    $h = ${h}_C()
partial method: @.get()
    class ${h}_C:
        get = functools.partialmethod(lambda self, held: held, $x)
    $h = ${h}_C()
single dispatch: @(1)
    $h = functools.singledispatch(lambda _: None)
    $h.register(int, lambda _, held=$x: held)
context manager: @().__enter__()
    @contextlib.contextmanager
    def $h(held=$x): yield held
argument of a library's decorator: @()
    class ${h}_C(contextlib.ContextDecorator):
        def __init__(self, held): self.held = held
        def __enter__(self): ${h}_box[:] = [self.held]
        def __exit__(self, *_): pass
    ${h}_box = []
    @${h}_C($x)
    def $h(): return ${h}_box[0]
weak reference: @().held
    class ${h}_C: pass
    ${h}_alive = ${h}_C()
    ${h}_alive.held = $x
    $h = weakref.ref(${h}_alive)
weak proxy: @.held
    class ${h}_C: pass
    ${h}_alive = ${h}_C()
    ${h}_alive.held = $x
    $h = weakref.proxy(${h}_alive)
weak dictionary: @["key"].held
    class ${h}_C: held = $s
    $h = weakref.WeakValueDictionary(key=${h}_C)
subclasses of a class: @.__subclasses__()[0].held
    class $h: pass
    class ${h}_C($h): held = $s
thread-local: @.held
    $h = threading.local()
    $h.held = $x
default of a context variable: @.get()
    $h = contextvars.ContextVar("$h", default=$x)
context variable: @.get()
    $h = contextvars.ContextVar("$h")
    $h.set($x)
generator: next(@)
    def ${h}_make(held):
        while True: yield held
    $h = ${h}_make($x)
generator expression: next(@)
    $h = (held for held in itertools.repeat($x))
cycle: next(@)
    $h = itertools.cycle([$x])
map: next(@)
    $h = map(operator.itemgetter(0), itertools.repeat([$x]))
deque: @[0]
    $h = collections.deque([$x])
chain map: @["key"]
    $h = collections.ChainMap({}, {"key": $x})
mapping proxy: @["key"]
    $h = types.MappingProxyType({"key": $x})
view of a dict: next(iter(@))
    $h = {"key": $x}.values()
slice: @.stop
    $h = slice($x)
exception: @.args[0]
    $h = ValueError($x)
cause of an exception: @.__cause__.args[0]
    $h = ValueError()
    $h.__cause__ = KeyError($x)
future: @.result()
    $h = concurrent.futures.Future()
    $h.set_result($x)
array of objects: @[0][0]
    $h = numpy.empty(1, object)
    $h[0] = [$x]
attribute of an array: @.held
    class ${h}_C(numpy.ndarray): pass
    $h = numpy.zeros(2).view(${h}_C)
    $h.held = $x
attribute of a partial: @.held
    $h = functools.partial(abs)
    $h.held = $x
annotation: @.__annotations__["held"]
    class $h:
        held: $x
module object: @.held
    $h = types.ModuleType("made")
    $h.held = $x
own module: getattr(@, "_".join(["$h", "held"]))
    ${h}_held = $x
    $h = sys.modules[__name__]
computed global: @()
    ${h}_held = $x
    def $h(): return globals()["_".join(["$h", "held"])]
evaluated name: @()
    ${h}_held = $x
    def $h(): return eval("$h" + "_held")
__getattr__: @.anything
    def ${h}_make(held):
        class Made:
            def __getattr__(self, name):
                if name != "anything": raise AttributeError(name)
                return held
        return Made()
    $h = ${h}_make($x)
read in a thread: @()
    def $h():
        found = []
        thread = threading.Thread(target=lambda: found.append($g))
        thread.start(), thread.join()
        return found[0]
"""
_WIDE_HOLDERS = """
attribute of a library: @()
    math.$h = $x
    def $h(): return math.$h
builtin: @()
    builtins.${h}_held = $x
    def $h(): return ${h}_held
attribute of a library's class: @()
    json.JSONEncoder.$h = $s
    def $h(): return json.JSONEncoder().$h
attribute of a library's instance: @()
    logging.root.$h = $x
    def $h(): return logging.root.$h
attribute of a library's function: @()
    json.dumps.$h = $x
    def $h(): return json.dumps.$h
attribute of a logger: @()
    logging.getLogger("$h").held = $x
    def $h(): return logging.getLogger("$h").held
library's dict: @()
    mimetypes.suffix_map["$h"] = $x
    def $h(): return mimetypes.suffix_map["$h"]
library's dict, by a call: @()
    mimetypes.encodings_map.update($h=$x)
    def $h(): return mimetypes.encodings_map["$h"]
dict of a library's class: @()
    argparse.Namespace.$h = {}
    argparse.Namespace.$h.setdefault("key", $x)
    def $h(): return argparse.Namespace().$h["key"]
list of a library's instance: @()
    logging.root.filters.append(lambda record, $h=$x: True)
    def $h():
        (found,) = (f for f in logging.root.filters if "$h" in f.__code__.co_varnames)
        return found.__defaults__[0]
entry of sys.modules: @()
    sys.modules["$h"] = types.ModuleType("$h")
    sys.modules["$h"].held = $x
    def $h(): return importlib.import_module("$h").held
reducer for pickle: @()
    class ${h}_C: pass
    copyreg.pickle(${h}_C, lambda _, held=$x: (lambda: held, ()))
    def $h(): return copyreg.dispatch_table[${h}_C](None)[0]()
error handler of a codec: @()
    codecs.register_error("$h", lambda _, held=$x: held)
    def $h(): return codecs.lookup_error("$h")(None)
attribute of torch: @()
    torch.Tensor.$h = $s
    def $h(): return torch.Tensor.$h
"""
_TORCH_HOLDERS = """
attribute of a tensor: @.held
    $h = torch.zeros(2)
    $h.held = $x
attribute of a parameter: @.weight.held
    $h = torch.nn.Linear(1, 1, device="meta")
    $h.weight.held = $x
attribute of a submodule: @["key"].held
    $h = torch.nn.ModuleDict({"key": torch.nn.Identity()})
    $h["key"].held = $x
forward hook: @(0)[0]
    $h = torch.nn.Identity()
    $h.register_forward_hook(lambda *_, held=$x: [held])
"""

SETTINGS = {
    Kind.PLAIN: _pieces(_PLAIN_SETTINGS),
    Kind.OPAQUE: _pieces(_OPAQUE_SETTINGS),
    Kind.WIDE: _pieces(_WIDE_SETTINGS) + _FILES,
    Kind.TORCH: _pieces(_TORCH_SETTINGS),
}
HOLDERS = {
    Kind.PLAIN: _pieces(_PLAIN_HOLDERS),
    Kind.OPAQUE: _pieces(_OPAQUE_HOLDERS),
    Kind.WIDE: _pieces(_WIDE_HOLDERS),
    Kind.TORCH: _pieces(_TORCH_HOLDERS),
}
