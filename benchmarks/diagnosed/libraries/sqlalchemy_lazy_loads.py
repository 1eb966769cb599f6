# expect: code=hotspot
"""SQLAlchemy, "Relationship loading techniques": lazy loading makes a query for each row."""

from sqlalchemy import ForeignKey, create_engine, insert, select
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, relationship

from fix import either


class Base(DeclarativeBase):
    pass


class Book(Base):
    __tablename__ = "book"
    id: Mapped[int] = mapped_column(primary_key=True)
    author_id: Mapped[int] = mapped_column(ForeignKey("author.id"), index=True)


class Author(Base):
    __tablename__ = "author"
    id: Mapped[int] = mapped_column(primary_key=True)
    books: Mapped[list[Book]] = relationship(lazy=either("select", "selectin"))


engine = create_engine("sqlite://")
Base.metadata.create_all(engine)
with Session(engine) as session:
    session.execute(insert(Author), [{"id": number} for number in range(8000)])
    session.execute(insert(Book), [{"author_id": number} for number in range(8000)])
    authors = session.scalars(select(Author)).all()
    print(sum(len(author.books) for author in authors))  # at fault
