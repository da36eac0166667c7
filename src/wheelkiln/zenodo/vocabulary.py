"""These are Zenodo's controlled vocabularies: the values that it accepts for each key."""

from functools import cache
from importlib.resources import files


def _split_words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


def _split_pairs(text: str) -> dict[str, str]:
    """Read words of the form KEY:VALUE into a dict."""
    return dict(word.split(":") for word in text.split())


ACCESS_RIGHTS = _split_words("open embargoed restricted closed")

# The values of publication_type, image_type and upload_type, in that order.
PUBLICATION_TYPES = _split_words("""
    annotationcollection article book conferencepaper conferenceproceeding datamanagementplan
    datapaper deliverable dissertation journal milestone other patent peerreview preprint proposal
    report section softwaredocumentation standard studyregistration taxonomictreatment
    technicalnote thesis workingpaper
""")
IMAGE_TYPES = _split_words("diagram drawing figure other photo plot")
RESOURCE_TYPES = (
    *_split_words("""
        audio dataset event image instrument lesson model other physicalobject poster presentation
        project publication software software-computationalnotebook video workflow
    """),
    *(f"publication-{kind}" for kind in PUBLICATION_TYPES),
    *(f"image-{kind}" for kind in IMAGE_TYPES),
)

CONTRIBUTOR_TYPES = _split_words("""
    ContactPerson DataCollector DataCurator DataManager Distributor Editor HostingInstitution
    Producer ProjectLeader ProjectManager ProjectMember RegistrationAgency RegistrationAuthority
    RelatedPerson Researcher ResearchGroup RightsHolder Sponsor Supervisor Translator
    WorkPackageLeader Other
""")

# The values of a related identifier's relation. Only the first is case-sensitive.
ALTERNATE_IDENTIFIER = "isAlternateIdentifier"
RELATIONS = _split_words("""
    isCitedBy cites isSupplementTo isSupplementedBy isContinuedBy continues isDescribedBy describes
    hasMetadata isMetadataFor hasVersion isVersionOf isNewVersionOf isPreviousVersionOf isPartOf
    hasPart isPublishedIn isReferencedBy references isDocumentedBy documents isCompiledBy compiles
    isVariantFormOf isOriginalFormOf isIdenticalTo isReviewedBy reviews isDerivedFrom isSourceOf
    isRequiredBy requires isObsoletedBy obsoletes isTranslationOf hasTranslation isCollectedBy
    collects other
""")

# The kinds of related identifier that Zenodo is known to allow, as idutils names them.
IDENTIFIER_SCHEMES = _split_words("""
    ads ark arxiv cstr doi ean13 handle isbn isni issn istc lsid pmid purl rrid url urn wikidata
""")

DATE_TYPES = _split_words("""
    accepted available collected copyrighted coverage created issued other submitted updated valid
    withdrawn
""")

# The tags that Zenodo leaves in a description.
HTML_TAGS = _split_words("""
    a abbr acronym b blockquote br code col colgroup div em h1 h2 h3 h4 h5 i li ol p pre s span
    strike strong sub sup table tbody td tfoot th thead tr u ul
""")

# Keys whose text Zenodo stores with no rule that is known to fail a release.
FREE_TEXT_KEYS = _split_words("""
    access_conditions conference_acronym conference_dates conference_place conference_session
    conference_session_part conference_title conference_url imprint_isbn imprint_place
    imprint_publisher journal_issue journal_pages journal_title journal_volume partof_pages
    partof_title thesis_university
""")

# Each ISO 639-1 code, with its ISO 639-3 code.
LANGUAGES = _split_pairs("""
    aa:aar ab:abk ae:ave af:afr ak:aka am:amh an:arg ar:ara as:asm av:ava ay:aym az:aze ba:bak
    be:bel bg:bul bi:bis bm:bam bn:ben bo:bod br:bre bs:bos ca:cat ce:che ch:cha co:cos cr:cre
    cs:ces cu:chu cv:chv cy:cym da:dan de:deu dv:div dz:dzo ee:ewe el:ell en:eng eo:epo es:spa
    et:est eu:eus fa:fas ff:ful fi:fin fj:fij fo:fao fr:fra fy:fry ga:gle gd:gla gl:glg gn:grn
    gu:guj gv:glv ha:hau he:heb hi:hin ho:hmo hr:hrv ht:hat hu:hun hy:hye hz:her ia:ina id:ind
    ie:ile ig:ibo ii:iii ik:ipk io:ido is:isl it:ita iu:iku ja:jpn jv:jav ka:kat kg:kon ki:kik
    kj:kua kk:kaz kl:kal km:khm kn:kan ko:kor kr:kau ks:kas ku:kur kv:kom kw:cor ky:kir la:lat
    lb:ltz lg:lug li:lim ln:lin lo:lao lt:lit lu:lub lv:lav mg:mlg mh:mah mi:mri mk:mkd ml:mal
    mn:mon mr:mar ms:msa mt:mlt my:mya na:nau nb:nob nd:nde ne:nep ng:ndo nl:nld nn:nno no:nor
    nr:nbl nv:nav ny:nya oc:oci oj:oji om:orm or:ori os:oss pa:pan pi:pli pl:pol ps:pus pt:por
    qu:que rm:roh rn:run ro:ron ru:rus rw:kin sa:san sc:srd sd:snd se:sme sg:sag sh:hbs si:sin
    sk:slk sl:slv sm:smo sn:sna so:som sq:sqi sr:srp ss:ssw st:sot su:sun sv:swe sw:swa ta:tam
    te:tel tg:tgk th:tha ti:tir tk:tuk tl:tgl tn:tsn to:ton tr:tur ts:tso tt:tat tw:twi ty:tah
    ug:uig uk:ukr ur:urd uz:uzb ve:ven vi:vie vo:vol wa:wln wo:wol xh:xho yi:yid yo:yor za:zha
    zh:zho zu:zul
""")

# Libraries' ISO 639-2 codes, which ISO 639-3 spells differently.
BIBLIOGRAPHIC_LANGUAGES = _split_pairs("""
    alb:sqi arm:hye baq:eus bur:mya chi:zho cze:ces dut:nld fre:fra geo:kat ger:deu gre:ell ice:isl
    mac:mkd mao:mri may:msa per:fas rum:ron slo:slk tib:bod wel:cym
""")


@cache
def load_licenses() -> dict[str, str]:
    """Return each licence id that .zenodo.json may name, with its id in the records API."""
    table = files(__package__).joinpath("licenses.tsv").read_text("utf-8")
    _heading, *rows = table.splitlines()
    return dict(row.split("\t") for row in rows)


def find_license_id(text: str) -> str | None:
    """Return the usual spelling of a licence id in any letter case, or None if Zenodo lacks it."""
    for license_id in load_licenses():
        if license_id.lower() == text.lower():
            return license_id
    return None


def find_records_api_license_id(text: str) -> str | None:
    """Return the id that the records API has for a licence, or None if Zenodo lacks it.

    It is the same for every spelling: GPL-3.0 and GPL-3.0-only both give gpl-3.0-only.
    """
    license_id = find_license_id(text)
    if license_id is None:
        return None
    return load_licenses()[license_id]
